<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
    xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.opledger</groupId>
    <artifactId>opledger-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>ledger-testkit</artifactId>
  <description>Database faults for the tests of applications that use opledger.</description>

  <properties>
    <module.name>dev.opledger.testkit</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.opledger</groupId>
      <artifactId>ledger-jdbc</artifactId>
    </dependency>
    <dependency>
      <groupId>dev.opledger</groupId>
      <artifactId>ledger-testkit-relay</artifactId>
    </dependency>
    <!-- The driver's classes carry these annotations, which the compiler wants to read. -->
    <dependency>
      <groupId>org.checkerframework</groupId>
      <artifactId>checker-qual</artifactId>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <profiles>
    <!-- A build that skips the tests, as the launcher's does, fetches and builds none of these. -->
    <profile>
      <id>tests</id>
      <activation>
        <property>
          <name>!maven.test.skip</name>
        </property>
      </activation>
      <dependencies>
        <dependency>
          <groupId>dev.opledger</groupId>
          <artifactId>fixtures</artifactId>
          <scope>test</scope>
        </dependency>
        <dependency>
          <groupId>org.slf4j</groupId>
          <artifactId>slf4j-simple</artifactId>
          <scope>test</scope>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
