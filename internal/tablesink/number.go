package tablesink

import (
	"regexp"
	"strconv"
	"strings"
)

// A decimal is digits × 10^exponent, with no zero at either end of digits, so
// that equal numbers are equal values. It is never expanded: 1e999999999 is a
// short record.
type decimal struct {
	negative bool
	digits   string
	exponent int
}

var decimalSyntax = regexp.MustCompile(`^\s*([-+]?)(\d*)(?:\.(\d*))?(?:[eE]([-+]?\d+))?\s*$`)

// parseDecimal reads what JSON or a database would take for a number.
func parseDecimal(text string) (decimal, bool) {
	m := decimalSyntax.FindStringSubmatch(text)
	if m == nil || m[2]+m[3] == "" {
		return decimal{}, false
	}
	// No exponent gives 0, and an enormous one the limit, which no column holds.
	exponent, _ := strconv.ParseInt(m[4], 10, 30)
	all := strings.TrimLeft(m[2]+m[3], "0")
	digits := strings.TrimRight(all, "0")
	if digits == "" {
		return decimal{}, true
	}
	return decimal{m[1] == "-", digits, int(exponent) - len(m[3]) + len(all) - len(digits)}, true
}

func (d decimal) signedDigits() string {
	if d.negative {
		return "-" + d.digits
	}
	return "0" + d.digits
}

func (d decimal) int64() (int64, bool) {
	if d.exponent < 0 || d.exponent > 18 {
		return 0, false
	}
	n, err := strconv.ParseInt(d.signedDigits()+strings.Repeat("0", d.exponent), 10, 64)
	return n, err == nil
}

// float returns the nearest float, and whether all of d's digits can be read
// back from it.
func (d decimal) float(bits int) (float64, bool) {
	f, err := strconv.ParseFloat(d.signedDigits()+"e"+strconv.Itoa(d.exponent), bits)
	if err != nil {
		return 0, false
	}
	// Some writers print the shortest form, others a fixed 17 digits.
	for _, precision := range []int{-1, len(d.digits) - 1} {
		if back, _ := parseDecimal(strconv.FormatFloat(f, 'e', precision, bits)); back == d {
			return f, true
		}
	}
	return 0, false
}
