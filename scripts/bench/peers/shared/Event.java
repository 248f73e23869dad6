import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/** The fields of an event that count. One object can be read into again and again. */
public final class Event {
  public static final long MINUTE = 60_000;
  public static final int PLAY = 2;
  private static final String[] TYPES = {"exposure", "click", "play", "like", "comment"};

  /** The video's id is the first videoLength bytes, in UTF-8. */
  public byte[] video = new byte[Pane.MAX_ID];
  public int videoLength;
  public long ts, playMs;
  /** The counter of the event's type, or -1 for a type that counts as nothing. */
  public int type;

  /**
   * Streams through JSON with no tree and no binding, and allocates nothing. Setting a parser up costs about as much
   * as several fields do, so one parser reads all records, as if they were one stream of objects.
   */
  public static final class Reader extends InputStream {
    private final Event event = new Event();
    private JsonParser parser;
    private byte[] json;
    private int at;

    public Event parse(byte[] json) throws IOException {
      this.json = json;
      at = 0;
      if (parser == null) {
        parser = new JsonFactory().createParser(this);
      }
      JsonParser p = parser;
      event.playMs = 0;
      p.nextToken();
      for (String name; (name = p.nextFieldName()) != null; ) {
        JsonToken token = p.nextToken();
        switch (name) {
          case "ts" -> event.ts = p.getLongValue();
          case "video_id" -> event.setVideo(p.getTextCharacters(), p.getTextOffset(), p.getTextLength());
          case "play_ms" -> event.playMs = p.getLongValue();
          case "type" -> event.type = typeOf(p.getTextCharacters(), p.getTextOffset(), p.getTextLength());
          default -> {
            if (token.isStructStart()) {
              p.skipChildren();
            }
          }
        }
      }
      return event;
    }

    @Override
    public int read(byte[] to, int offset, int room) {
      int n = Math.min(room, json.length - at);
      System.arraycopy(json, at, to, offset, n);
      at += n;
      return n == 0 ? -1 : n;
    }

    @Override
    public int read() {
      return at < json.length ? json[at++] & 0xff : -1;
    }
  }

  private void setVideo(char[] text, int offset, int length) {
    int seen = 0;
    for (int i = 0; i < length; i++) {
      seen |= text[offset + i];
      video[i] = (byte) text[offset + i];
    }
    videoLength = length;
    if (seen > 127) {
      byte[] encoded = new String(text, offset, length).getBytes(StandardCharsets.UTF_8);
      System.arraycopy(encoded, 0, video, 0, encoded.length);
      videoLength = encoded.length;
    }
  }

  private static int typeOf(char[] text, int offset, int length) {
    next:
    for (int t = 0; t < TYPES.length; t++) {
      if (TYPES[t].length() == length) {
        for (int i = 0; i < length; i++) {
          if (TYPES[t].charAt(i) != text[offset + i]) {
            continue next;
          }
        }
        return t;
      }
    }
    return -1;
  }
}
