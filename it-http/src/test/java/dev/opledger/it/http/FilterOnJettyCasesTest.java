package dev.opledger.it.http;

class FilterOnJettyCasesTest extends Cases {
  FilterOnJettyCasesTest() {
    super(Door.filter(Container.JETTY));
  }
}
