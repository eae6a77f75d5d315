package dev.opledger.spring;

import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAPackage;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideOutsideOfPackage;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import org.junit.jupiter.api.Test;

class BoundariesTest {
  private static final JavaClasses STARTER =
      new ClassFileImporter()
          .importUrl(Idempotent.class.getProtectionDomain().getCodeSource().getLocation());

  @Test
  void starterUsesOnlyThePublicApiOfTheLibraries() {
    noClasses()
        .should()
        .dependOnClassesThat(
            resideInAPackage("dev.opledger..internal..")
                .or(resideInAPackage("dev.opledger.server.."))
                .and(resideOutsideOfPackage("dev.opledger.spring..")))
        .check(STARTER);
  }

  @Test
  void importsGoInOneDirection() {
    slices().matching("dev.opledger.(**)").should().beFreeOfCycles().check(STARTER);
  }

  @Test
  void manualNamesEveryProperty() throws IOException {
    String manual = Files.readString(Path.of("../docs/reference/spring.md"));
    String section = manual.substring(manual.indexOf("## Properties"));
    Class<?> properties =
        STARTER.get("dev.opledger.spring.autoconfigure.LedgerProperties").reflect();

    assertThat(properties.getRecordComponents())
        .isNotEmpty()
        .extracting(
            part ->
                part.getName()
                    .replace("duplicateWait", "wait")
                    .replaceAll("([A-Z])", "-$1")
                    .toLowerCase(Locale.ROOT))
        .allSatisfy(name -> assertThat(section).contains("`" + name + "`"));
  }
}
