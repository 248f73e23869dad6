import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.function.Consumer;

/**
 * Panes, for aggregation before any shuffle or state backend. Like Freshet's, it is an open-addressing table over
 * one flat array, so it has no object for a pane, and a lookup misses the cache at most twice.
 */
public final class PaneTable {
  /** As many panes as a Freshet process holds by default. */
  public static final int LIMIT = 500_000;
  private static final VarHandle WORD = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

  /** The panes, end to end. Each is its key and then its counts. */
  private long[] words = new long[1 << 12];
  /** A slot is 32 bits of hash above a pane's place in words plus one, or 0 if it is free. */
  private long[] slots = new long[1 << 10];
  /** The key in hand: a word with the minute and the id's length, and then the id. */
  private final long[] key = new long[keyWords(Pane.MAX_ID)];
  private int used, size;

  public void count(Event e) {
    if (e.type < 0) {
      return;
    }
    int at = find(e.video, e.videoLength, e.ts / Event.MINUTE);
    words[at + e.type]++;
    if (e.type == Event.PLAY) {
      words[at + Pane.PLAY_MS] += e.playMs;
    }
  }

  public void add(byte[] video, long minute, long[] counts) {
    int at = find(video, video.length, minute);
    for (int i = 0; i < Pane.COUNTERS; i++) {
      words[at + i] += counts[i];
    }
  }

  public int size() {
    return size;
  }

  /** Hands over and forgets all panes. It reuses the Pane. */
  public void drain(Consumer<Pane> out) {
    Pane pane = new Pane();
    for (int at = 0; at < used; at += Pane.COUNTERS) {
      int length = (int) words[at] & 0xff;
      pane.minute = words[at] >> 8;
      pane.video = new byte[length];
      for (int i = 0; i < length; i++) {
        pane.video[i] = (byte) (words[at + 1 + (i >> 3)] >> 8 * i);
      }
      at += keyWords(length);
      System.arraycopy(words, at, pane.counts, 0, Pane.COUNTERS);
      out.accept(pane);
    }
    if (size > 0) {
      Arrays.fill(words, 0, used, 0);
      Arrays.fill(slots, 0);
    }
    used = size = 0;
  }

  /** Returns the place of a pane's counts, and adds the pane if it is new. */
  private int find(byte[] video, int length, long minute) {
    int n = keyWords(length), whole = length >> 3;
    key[0] = minute << 8 | length;
    for (int i = 0; i < whole; i++) {
      key[1 + i] = (long) WORD.get(video, 8 * i);
    }
    long tail = 0;
    for (int i = 8 * whole; i < length; i++) {
      tail |= (video[i] & 0xffL) << 8 * i;
    }
    key[1 + whole] = tail;
    long hash = 0;
    for (int i = 0; i < n; i++) {
      hash = (hash ^ hash >>> 29 ^ key[i]) * 0x9e3779b97f4a7c15L;
    }
    hash = (hash ^ hash >>> 32) * 0x9e3779b97f4a7c15L >>> 32;

    int mask = slots.length - 1, slot = (int) hash & mask;
    for (; slots[slot] != 0; slot = slot + 1 & mask) {
      int at = (int) slots[slot] - 1;
      if (slots[slot] >>> 32 == hash && holdsKey(at, n)) {
        return at + n;
      }
    }
    int at = used;
    used += n + Pane.COUNTERS;
    if (used > words.length) {
      words = Arrays.copyOf(words, used + used / 4);
    }
    System.arraycopy(key, 0, words, at, n);
    slots[slot] = hash << 32 | at + 1;
    if (2 * ++size > slots.length) {
      grow();
    }
    return at + n;
  }

  private boolean holdsKey(int at, int n) {
    for (int i = 0; i < n; i++) {
      if (words[at + i] != key[i]) {
        return false;
      }
    }
    return true;
  }

  private void grow() {
    long[] old = slots;
    slots = new long[2 * old.length];
    int mask = slots.length - 1;
    for (long entry : old) {
      if (entry != 0) {
        int slot = (int) (entry >>> 32) & mask;
        while (slots[slot] != 0) {
          slot = slot + 1 & mask;
        }
        slots[slot] = entry;
      }
    }
  }

  private static int keyWords(int length) {
    return 1 + (length + 7) / 8;
  }
}
