// Package fastpath does quickly the two things that every event needs: unpacking its Kafka batch, and finding its fields.
//
// An [Unpacker] walks a batch's records in place, in memory that it uses again. [Shapes] learns the constant text
// of the JSON records that a general scanner has accepted, and then only compares it.
//
// Both know only the ordinary cases, and say so when they meet another. The caller then uses the general code, which
// is franz-go's parser or the scanner of package events. So the fast path changes the speed and never the result, and
// the general code is what the tests compare it with.
//
// The inner loops have two versions: one in AVX2, and one in portable Go. Build with the tag purego to leave out the first.
package fastpath
