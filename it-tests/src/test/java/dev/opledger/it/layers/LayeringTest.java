package dev.opledger.it.layers;

import static com.tngtech.archunit.base.DescribedPredicate.not;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.belongToAnyOf;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAPackage;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noFields;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.Dependency;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import dev.opledger.grpc.internal.ExecutableApi;
import dev.opledger.internal.AbstractLedger;
import dev.opledger.internal.Engine;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.junit.jupiter.api.Test;

class LayeringTest {
  /**
   * Every package under {@code dev.opledger}, lowest first. One may import only those on earlier
   * lines, so no two depend on each other. The exception is that a library's internals may use its
   * public package, which is listed after them.
   */
  private static final List<String> LAYERS =
      """
      v1 demo.v1 postgres
      internal.model internal.caller
      internal.decision internal.store internal.concurrent internal.report
      internal.gate
      internal.call internal.recovery
      internal
      .
      jdbc.internal.schema
      jdbc.internal.connection
      jdbc.internal.handler
      jdbc.internal.store
      jdbc
      grpc.internal.wire grpc.internal.digest
      grpc.internal.call grpc.internal.admin
      grpc.internal
      grpc
      http.internal.wire
      http.internal.digest
      http.internal.route
      http.internal.call
      http.internal.servlet
      http
      testkit.internal
      testkit
      server.startup server.transport
      server.tls server.jwt server.callers
      server.telemetry
      server.options
      server.runtime server.policy server.ops
      server.proxy server.demo
      server.http
      server.cli
      server
      """
          .lines()
          .toList();

  private static final JavaClasses PRODUCT =
      new ClassFileImporter()
          .withImportOption(new ImportOption.DoNotIncludeTests())
          .withImportOption(place -> !place.contains("/fixtures/") && !place.contains("-tests.jar"))
          .importPackages("dev.opledger");

  @Test
  void importsGoInOneDirection() {
    Set<String> backwards = new TreeSet<>();
    for (JavaClass type : PRODUCT) {
      String from = type.getPackageName();
      for (Dependency dependency : type.getDirectDependenciesFromSelf()) {
        String to = dependency.getTargetClass().getBaseComponentType().getPackageName();
        boolean allowed =
            !to.startsWith("dev.opledger")
                || to.equals(from)
                || (from.startsWith(to + ".internal") && !to.contains("internal"))
                || layerOf(to) < layerOf(from);
        if (!allowed) {
          backwards.add(type.getName() + " -> " + dependency.getTargetClass().getName());
        }
      }
    }

    assertThat(PRODUCT.size()).isGreaterThan(100);
    assertThat(backwards).isEmpty();
  }

  @Test
  void theExecutableStaysOutOfTheEngine() {
    noClasses()
        .that()
        .resideInAPackage("dev.opledger.server..")
        .should()
        .dependOnClassesThat(
            resideInAPackage("dev.opledger..internal..")
                .and(not(belongToAnyOf(ExecutableApi.class)))
                .and(not(resideInAPackage("dev.opledger.internal.caller")))
                .and(not(resideInAPackage("dev.opledger.http.internal.(wire|digest|route|call)"))))
        .check(PRODUCT);
  }

  @Test
  void onlyThePublicEntryPointsHoldTheEngine() {
    noFields()
        .that()
        .areDeclaredInClassesThat()
        .resideInAPackage("dev.opledger..internal..")
        .and()
        .areNotDeclaredIn(AbstractLedger.class)
        .should()
        .haveRawType(Engine.class)
        .check(PRODUCT);
  }

  @Test
  void thePublicAttemptDoesNotKnowItsImplementation() {
    noClasses()
        .that()
        .resideInAPackage("dev.opledger")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("dev.opledger.internal.call")
        .check(PRODUCT);
  }

  private static int layerOf(String name) {
    String suffix = name.equals("dev.opledger") ? "." : name.substring("dev.opledger.".length());
    for (int layer = 0; layer < LAYERS.size(); layer++) {
      if (List.of(LAYERS.get(layer).split(" ")).contains(suffix)) {
        return layer;
      }
    }
    throw new AssertionError("give the package " + name + " a place in LAYERS");
  }
}
