import java.util.Arrays;
import java.util.function.Consumer;

/** Packs panes as Freshet does, and in its format: one binary record holds up to 1,024 panes of one shard. */
public final class Packer {
  private static final int PANES_PER_DELTA = 1024;
  private static final int MAX_PANE_BYTES = Pane.MAX_ID + 10 * (3 + Pane.COUNTERS);

  /** A record for one partition of the output. Flink serialises it as a POJO. */
  public static final class Delta {
    public int shard;
    public byte[] value;
  }

  private static final class Draft {
    byte[] bytes = new byte[1024];
    int length, panes;
    /** Each pane's minute is written as its distance from this one. */
    long clock;

    void number(long n) {
      for (; (n & ~0x7fL) != 0; n >>>= 7) {
        bytes[length++] = (byte) (n | 0x80);
      }
      bytes[length++] = (byte) n;
    }

    void text(byte[] text) {
      number(text.length);
      System.arraycopy(text, 0, bytes, length, text.length);
      length += text.length;
    }

    /** Writes the format, a source, a sequence id that nobody reads, the clock, and that there are no added counters. */
    void begin(long minute) {
      clock = minute;
      bytes[length++] = (byte) 0xf5;
      number(1);
      text(new byte[] {'p'});
      for (long n : new long[] {0, 0, 0, clock, 0}) {
        number(n);
      }
    }
  }

  private final Draft[] drafts;
  private final Consumer<Delta> out;

  public Packer(int shards, Consumer<Delta> out) {
    this.out = out;
    drafts = new Draft[shards];
    Arrays.setAll(drafts, shard -> new Draft());
  }

  public void add(Pane pane) {
    int shard = (int) ((Arrays.hashCode(pane.video) * 0x9e3779b9 & 0xffffffffL) * drafts.length >>> 32);
    Draft d = drafts[shard];
    if (d.panes == 0) {
      d.begin(pane.minute);
    }
    if (d.length + MAX_PANE_BYTES > d.bytes.length) {
      d.bytes = Arrays.copyOf(d.bytes, 2 * d.bytes.length);
    }
    long age = d.clock - pane.minute;
    d.text(pane.video);
    d.number(age << 1 ^ age >> 63);
    d.number(pane.mask());
    for (long n : pane.counts) {
      if (n != 0) {
        d.number(n);
      }
    }
    if (++d.panes == PANES_PER_DELTA) {
      send(shard);
    }
  }

  /** Sends the records that are not yet full. */
  public void flush() {
    for (int shard = 0; shard < drafts.length; shard++) {
      if (drafts[shard].panes > 0) {
        send(shard);
      }
    }
  }

  private void send(int shard) {
    Draft d = drafts[shard];
    Delta delta = new Delta();
    delta.shard = shard;
    delta.value = Arrays.copyOf(d.bytes, d.length);
    d.length = d.panes = 0;
    out.accept(delta);
  }
}
