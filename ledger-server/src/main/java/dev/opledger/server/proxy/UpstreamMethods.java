package dev.opledger.server.proxy;

import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.Descriptors.MethodDescriptor;
import com.google.protobuf.Descriptors.ServiceDescriptor;
import com.google.protobuf.TypeRegistry;
import dev.opledger.server.policy.Policy;
import dev.opledger.server.policy.PolicyReview;
import dev.opledger.server.startup.StartupException;
import io.grpc.Channel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The upstream's methods, as far as they are known, and the policy in force for them. A method is
 * never forgotten, because its stored outcomes outlive it. Any thread may read; one thread
 * refreshes, and another replaces the policy.
 */
final class UpstreamMethods {
  private static final Logger log = LoggerFactory.getLogger(UpstreamMethods.class);
  private static final long REFRESH_NANOS = TimeUnit.SECONDS.toNanos(60);

  /** Bounds the extra readings that calls to unknown methods cause between two regular ones. */
  private static final int MAX_MISSES = 16;

  private final ProxySettings settings;
  private final Map<String, MethodDescriptor> methods = new ConcurrentHashMap<>();
  private final Set<String> services = ConcurrentHashMap.newKeySet();
  private final Set<String> misses = ConcurrentHashMap.newKeySet();
  private volatile TypeRegistry types = TypeRegistry.getEmptyTypeRegistry();
  private volatile boolean stale = true;

  /** The one reference to it. A call reads it once. */
  private volatile Policy policy;

  private long refreshAtNanos = System.nanoTime();
  private Status.Code lastResult = Status.Code.OK;
  private List<List<String>> logged = List.of();

  UpstreamMethods(ProxySettings settings) {
    this.settings = settings;
    this.policy = settings.policy();
    PolicyReview.doubtfulCodes(policy).forEach(log::warn);
    Path file = settings.descriptorSet();
    if (file != null) {
      learn(ProtoFiles.read(file));
      requireUsable(policy);
    }
  }

  Policy policy() {
    return policy;
  }

  /**
   * Follows the policy's file from now on. Throws {@link StartupException} if a rule names a field
   * that its known methods lack; a later file with such a rule is not taken.
   */
  void followPolicy() {
    requireUsable(policy);
    policy.follow(this::adopt);
  }

  private synchronized void adopt(Policy next) {
    requireUsable(next);
    PolicyReview.newDoubtfulCodes(policy, next).forEach(log::warn);
    policy = next;
    logPolicy();
  }

  private void requireUsable(Policy candidate) {
    List<String> errors = review(candidate).errors();
    if (!errors.isEmpty()) {
      throw new StartupException(errors.get(0));
    }
  }

  @Nullable MethodDescriptor find(String method) {
    return methods.get(method);
  }

  /** Every message type that the upstream last described. */
  TypeRegistry types() {
    return types;
  }

  Set<String> services() {
    return services;
  }

  /** Notes a call to an unknown method. True if that is a reason to refresh now. */
  boolean missed(String method) {
    boolean news =
        settings.descriptorSet() == null && misses.size() < MAX_MISSES && misses.add(method);
    if (news) {
      invalidate();
    }
    return news;
  }

  void invalidate() {
    stale = true;
  }

  /** Reads the upstream's reflection, if that is the source and it is time to. Blocks. */
  void refreshIfDue(Channel upstream) {
    boolean regular = System.nanoTime() - refreshAtNanos >= 0;
    if (settings.descriptorSet() != null || !(stale || regular)) {
      return;
    }
    stale = false;
    if (regular) {
      refreshAtNanos = System.nanoTime() + REFRESH_NANOS;
      misses.clear();
    }
    try {
      learn(Reflection.read(upstream));
      lastResult = Status.Code.OK;
    } catch (StatusRuntimeException e) {
      if (lastResult != e.getStatus().getCode()) {
        lastResult = e.getStatus().getCode();
        log.warn(
            "The upstream's reflection ended with {}. Requests to unknown methods are compared by"
                + " their bytes; --descriptor-set describes them without reflection",
            lastResult);
        if (policy.namesFields()) {
          log.warn("Until then, rules with key-field or ignore-fields refuse their keyed calls");
        }
        if (policy.namesLabels()) {
          log.warn("Until then, label-fields gives no labels");
        }
      }
    }
  }

  private void learn(List<FileDescriptor> files) {
    TypeRegistry.Builder described = TypeRegistry.newBuilder();
    files.forEach(file -> described.add(file.getMessageTypes()));
    types = described.build();
    int before = methods.size();
    for (ServiceDescriptor service : ProtoFiles.servicesOf(files)) {
      services.add(service.getFullName());
      for (MethodDescriptor method : service.getMethods()) {
        methods.put(service.getFullName() + "/" + method.getName(), method);
      }
    }
    if (methods.size() > before) {
      log.info("Knows {} methods of the upstream", methods.size());
    }
    logPolicy();
  }

  private synchronized void logPolicy() {
    PolicyReview review = review(policy);
    List<List<String>> lines = List.of(review.summary(), review.warnings(), review.errors());
    if (!methods.isEmpty() && !lines.equals(logged)) {
      logged = lines;
      lines.get(0).forEach(log::info);
      lines.get(1).forEach(log::warn);
      lines.get(2).forEach(log::error);
    }
  }

  private PolicyReview review(Policy reviewed) {
    Map<String, PolicyReview.Method> known = new HashMap<>();
    methods.forEach(
        (name, schema) ->
            known.put(
                name,
                new PolicyReview.Method(
                    schema.getInputType(), Routes.takesKeys(Routes.describe(name, schema)))));
    return new PolicyReview(reviewed, known);
  }
}
