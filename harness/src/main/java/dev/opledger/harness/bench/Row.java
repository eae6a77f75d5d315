package dev.opledger.harness.bench;

/** What {@code --only} selects. A comparison is named {@code WORKLOAD/RIVAL}. */
enum Row {
  TRANSACTIONAL_BARE("transactional/bare"),
  TRANSACTIONAL_FLOOR("transactional/floor"),
  TRANSACTIONAL_TEXTBOOK("transactional/textbook"),
  TRANSACTIONAL_RELEASE("transactional/release"),
  TRANSACTIONAL_DBOS("transactional/dbos"),
  EXTERNAL_TEXTBOOK("external/textbook"),
  EXTERNAL_RELEASE("external/release"),
  REPLAY_TEXTBOOK("replay/textbook"),
  REPLAY_RELEASE("replay/release"),
  SINGLE_CLIENT_TEXTBOOK("single-client/textbook"),
  SINGLE_CLIENT_RELEASE("single-client/release"),
  REMOTE_TEXTBOOK("remote/textbook"),
  SPRING_TEXTBOOK("spring/textbook"),
  HTTP_TEXTBOOK("http/textbook"),
  PROXY_TEXTBOOK("proxy/textbook"),
  PROXY("proxy"),
  SCALE("scale"),
  SOAK("soak"),
  SOAK_DEMO("soak-demo");

  final String label;

  Row(String label) {
    this.label = label;
  }

  boolean isComparison() {
    return label.contains("/");
  }

  String workload() {
    return isComparison() ? label.substring(0, label.indexOf('/')) : label;
  }

  String rival() {
    return label.substring(label.indexOf('/') + 1);
  }
}
