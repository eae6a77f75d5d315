<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
    xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.opledger</groupId>
    <artifactId>opledger-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>ledger-grpc</artifactId>
  <description>The server and client interceptors and the Operations service.</description>

  <properties>
    <module.name>dev.opledger.grpc</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.opledger</groupId>
      <artifactId>ledger-core</artifactId>
    </dependency>
    <dependency>
      <groupId>dev.opledger</groupId>
      <artifactId>opledger-proto</artifactId>
    </dependency>
    <dependency>
      <groupId>com.google.protobuf</groupId>
      <artifactId>protobuf-java-util</artifactId>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-inprocess</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <groupId>io.github.ascopes</groupId>
        <artifactId>protobuf-maven-plugin</artifactId>
        <executions>
          <execution>
            <id>default</id>
            <phase>none</phase>
          </execution>
          <execution>
            <id>test-messages</id>
            <goals>
              <goal>generate-test</goal>
            </goals>
            <configuration>
              <sourceDirectories>
                <sourceDirectory>${project.basedir}/src/test/proto</sourceDirectory>
              </sourceDirectories>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-enforcer-plugin</artifactId>
        <executions>
          <execution>
            <id>module-dependencies</id>
            <goals>
              <goal>enforce</goal>
            </goals>
            <configuration>
              <rules>
                <bannedDependencies>
                  <message>ledger-grpc depends on ledger-core and proto, and on no transport or database.</message>
                  <excludes>
                    <exclude>*:*:*:*:compile</exclude>
                    <exclude>*:*:*:*:runtime</exclude>
                  </excludes>
                  <includes>
                    <include>dev.opledger:ledger-core</include>
                    <include>dev.opledger:opledger-proto</include>
                    <include>org.slf4j:slf4j-api</include>
                    <include>io.grpc:grpc-api</include>
                    <include>io.grpc:grpc-stub</include>
                    <include>io.grpc:grpc-protobuf*</include>
                    <include>com.google.*</include>
                    <include>org.codehaus.mojo:animal-sniffer-annotations</include>
                    <include>org.jspecify</include>
                  </includes>
                </bannedDependencies>
              </rules>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
