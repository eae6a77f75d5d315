/** The chaos run's application on the Spring Boot starter. */
package dev.opledger.harness.chaos.spring;
