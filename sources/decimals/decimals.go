// Package decimals reads a decimal number as Java writes it for Avro and Kafka Connect, and recognises one that was rounded.
package decimals

import (
	"math/big"

	"github.com/shopspring/decimal"
)

// The limits are twice what the widest DECIMAL of MySQL needs, and keep the arithmetic cheap.
const (
	maxBytes = 64
	maxScale = 130
)

// Text formats a big-endian two's-complement integer divided by ten to the power of scale, exactly
// and without trailing zeros. It reports false if either is past the limits.
func Text(unscaled []byte, scale int) (string, bool) {
	if len(unscaled) > maxBytes || scale < -maxScale || scale > maxScale {
		return "", false
	}
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	return decimal.NewFromBigInt(n, int32(-scale)).String(), true
}
