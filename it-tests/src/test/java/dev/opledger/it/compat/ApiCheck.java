package dev.opledger.it.compat;

import japicmp.cmp.JApiCmpArchive;
import japicmp.cmp.JarArchiveComparator;
import japicmp.cmp.JarArchiveComparatorOptions;
import japicmp.model.JApiBehavior;
import japicmp.model.JApiClass;
import japicmp.model.JApiCompatibility;
import japicmp.model.JApiMethod;
import japicmp.model.JApiParameter;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Compares the libraries of two built source trees with japicmp. */
final class ApiCheck {
  private ApiCheck() {}

  /** Every change that would keep a program from compiling or linking. */
  static Set<String> breaks(Path release, Path newer) throws IOException {
    JarArchiveComparatorOptions options = new JarArchiveComparatorOptions();
    options.setClassPathMode(JarArchiveComparatorOptions.ClassPathMode.TWO_SEPARATE_CLASSPATHS);
    options.setOldClassPath(classPath(release));
    options.setNewClassPath(classPath(newer));
    Set<String> breaks = new TreeSet<>();
    for (JApiClass type :
        new JarArchiveComparator(options).compare(libraries(release), libraries(newer))) {
      String name = type.getFullyQualifiedName();
      if (isInternal(name)) {
        continue;
      }
      add(breaks, name, type);
      if (!type.getSuperclass().getOldSuperclassName().filter(ApiCheck::isInternal).isPresent()) {
        add(breaks, name, type.getSuperclass());
      }
      type.getInterfaces().stream()
          .filter(implemented -> !isInternal(implemented.getFullyQualifiedName()))
          .forEach(one -> add(breaks, name + " as " + one.getFullyQualifiedName(), one));
      type.getFields().forEach(field -> add(breaks, name + "." + field.getName(), field));
      Stream.concat(
              type.getConstructors().stream(),
              type.getMethods().stream().filter(method -> !isNewWithADefault(method)))
          .forEach(member -> add(breaks, name + "." + signature(member), member));
    }
    return breaks;
  }

  private static void add(Set<String> breaks, String subject, JApiCompatibility element) {
    element.getCompatibilityChanges().stream()
        .filter(change -> !change.isBinaryCompatible() || !change.isSourceCompatible())
        .forEach(change -> breaks.add(subject + ": " + change.getType()));
  }

  /** japicmp takes an annotation's new element for an abstract method, default or not. */
  private static boolean isNewWithADefault(JApiMethod method) {
    return method.getOldMethod().isEmpty()
        && method.getNewMethod().orElseThrow().getMethodInfo().getAttribute("AnnotationDefault")
            != null;
  }

  private static boolean isInternal(String className) {
    return className.contains(".internal.");
  }

  private static String signature(JApiBehavior member) {
    return member.getParameters().stream()
        .map(JApiParameter::getType)
        .collect(Collectors.joining(", ", member.getName() + "(", ")"));
  }

  private static List<JApiCmpArchive> libraries(Path tree) throws IOException {
    return files(tree, "ledger-(?!server/)[^/]+/target/[^/]+[0-9T]\\.jar").stream()
        .map(jar -> new JApiCmpArchive(jar.toFile(), ""))
        .toList();
  }

  private static List<String> classPath(Path tree) throws IOException {
    List<String> path = new ArrayList<>();
    files(tree, "ledger-[^/]+/target/dependency/.+\\.jar").forEach(jar -> path.add(jar.toString()));
    return path;
  }

  private static List<Path> files(Path tree, String pattern) throws IOException {
    try (Stream<Path> paths = Files.walk(tree, 4)) {
      List<Path> found =
          paths.filter(path -> tree.relativize(path).toString().matches(pattern)).sorted().toList();
      if (found.isEmpty()) {
        throw new IOException(tree + " has not been built");
      }
      return found;
    }
  }
}
