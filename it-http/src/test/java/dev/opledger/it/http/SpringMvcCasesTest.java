package dev.opledger.it.http;

class SpringMvcCasesTest extends Cases {
  SpringMvcCasesTest() {
    super(Door.springMvc());
  }
}
