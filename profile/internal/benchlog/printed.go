package benchlog

import (
	"math"
	"strconv"
)

// printed is a number that a tool has rounded, and so may be off by its slack.
type printed struct{ value, slack float64 }

// parsePrinted gives a number that agrees with any other if the cell holds none.
func parsePrinted(cell string) printed {
	parts := decimal.FindStringSubmatch(cell)
	if parts == nil {
		return printed{slack: math.Inf(1)}
	}
	value, _ := strconv.ParseFloat(cell, 64)
	exponent, _ := strconv.Atoi(parts[2])
	return printed{value, math.Pow10(exponent-len(parts[1])) / 2}
}

// agreesWith reports whether p can be the rounded form of own, which was worked out from another rounded number.
func (p printed) agreesWith(own float64, from printed) bool {
	// Tools keep some figures in single precision.
	const precision = 1e-4
	return from.value == 0 || math.Abs(p.value-own) <= p.slack+own*(from.slack/(from.value-from.slack)+precision)
}
