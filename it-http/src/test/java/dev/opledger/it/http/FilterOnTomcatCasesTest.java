package dev.opledger.it.http;

class FilterOnTomcatCasesTest extends Cases {
  FilterOnTomcatCasesTest() {
    super(Door.filter(Container.TOMCAT));
  }
}
