package com.example.shop;

import dev.opledger.fixtures.TestDatabase;

/** Starts the shop with a throwaway database and a pretend provider. */
public final class DemoShop {
  public static void main(String[] args) {
    TestDatabase postgres = TestDatabase.create();
    System.setProperty("spring.datasource.url", postgres.url().replaceFirst("\\?.*", ""));
    System.setProperty("spring.datasource.username", postgres.user());
    System.setProperty("spring.datasource.password", postgres.password());
    System.setProperty("shop.provider-url", new PretendProvider().url());
    System.setProperty("shop.password", "secret");
    // Ctrl-C ends this database at once, so an orderly shutdown would only log errors.
    System.setProperty("spring.main.register-shutdown-hook", "false");
    try {
      ShopApplication.main(args);
    } catch (RuntimeException alreadyLogged) {
      // The provider's thread would keep this process alive.
      System.exit(1);
    }
  }
}
