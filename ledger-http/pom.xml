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
  <artifactId>ledger-http</artifactId>
  <description>The servlet filter, and the rules that it shares with Spring MVC and the HTTP proxy.</description>

  <properties>
    <module.name>dev.opledger.http</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.opledger</groupId>
      <artifactId>ledger-core</artifactId>
    </dependency>
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
      <version>2.14.0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.james</groupId>
      <artifactId>apache-mime4j-core</artifactId>
      <version>0.8.15</version>
    </dependency>
    <dependency>
      <groupId>jakarta.servlet</groupId>
      <artifactId>jakarta.servlet-api</artifactId>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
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
                  <message>ledger-http depends on no gRPC, protobuf, container or database.</message>
                  <excludes>
                    <exclude>*:*:*:*:compile</exclude>
                    <exclude>*:*:*:*:runtime</exclude>
                  </excludes>
                  <includes>
                    <include>org.slf4j:slf4j-api</include>
                    <include>org.jspecify</include>
                    <include>dev.opledger:ledger-core</include>
                    <include>com.google.code.gson</include>
                    <include>com.google.errorprone:error_prone_annotations</include>
                    <include>org.apache.james:apache-mime4j-core</include>
                    <include>commons-io</include>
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
