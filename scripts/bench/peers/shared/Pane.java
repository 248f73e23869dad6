/** A video's counts in one minute. Flink serialises it as a POJO. */
public final class Pane {
  /** There is a counter for each type of event, and then one for the play time. */
  public static final int COUNTERS = 6, PLAY_MS = 5;
  public static final int MAX_ID = 255;

  /** The video's id, in UTF-8. */
  public byte[] video;
  public long minute;
  public long[] counts = new long[COUNTERS];

  public Pane add(Pane other) {
    for (int i = 0; i < COUNTERS; i++) {
      counts[i] += other.counts[i];
    }
    return this;
  }

  /** Returns a bit for each count that is not zero. */
  public int mask() {
    int mask = 0;
    for (int i = 0; i < COUNTERS; i++) {
      mask |= counts[i] != 0 ? 1 << i : 0;
    }
    return mask;
  }
}
