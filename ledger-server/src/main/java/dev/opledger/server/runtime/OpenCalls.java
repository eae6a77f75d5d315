package dev.opledger.server.runtime;

import dev.opledger.grpc.internal.ExecutableApi;
import java.util.LinkedHashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The places of a port's open calls. Thread-safe.
 *
 * <p>Callers share them fairly. But a request that stalls halfway costs its sender nothing, and may
 * name no caller. So such requests give up their places to calls that need them.
 */
final class OpenCalls<C> {
  static final String NO_PLACE = "the server is at its limit of open calls";

  private final int maxCalls;
  private final ExecutableApi.Shares places;

  /** The calls whose request has not arrived whole, oldest first. */
  private final Set<C> unfinished = new LinkedHashSet<>();

  OpenCalls(int maxCalls) {
    this.maxCalls = maxCalls;
    this.places = new ExecutableApi.Shares(maxCalls);
  }

  /** Whether it has begun to matter who is calling. */
  synchronized boolean isBusy() {
    return places.isHalfFull();
  }

  /** Counts a call until it leaves. Returns the call to refuse, if any, which may be this one. */
  synchronized @Nullable C enter(C call, @Nullable Object caller) {
    C refused = null;
    if (!places.fits(caller, 1)) {
      // A few unfinished requests are ordinary, and a flood must not be able to push those out.
      refused = unfinished.size() > maxCalls / 4 ? unfinished.iterator().next() : call;
    }
    places.add(caller, 1);
    unfinished.add(call);
    unfinished.remove(refused);
    return refused;
  }

  synchronized void requestArrived(C call) {
    unfinished.remove(call);
  }

  synchronized void leave(C call, @Nullable Object caller) {
    unfinished.remove(call);
    places.add(caller, -1);
  }
}
