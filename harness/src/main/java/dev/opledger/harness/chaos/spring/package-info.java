/** The chaos run's application on the Spring Boot starter. */
@NullMarked
package dev.opledger.harness.chaos.spring;

import org.jspecify.annotations.NullMarked;
