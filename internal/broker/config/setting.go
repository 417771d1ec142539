// Package config knows the broker's and the topics' settings by Kafka's names.
package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// setting ties a name to a field of T.
type setting[T any] struct {
	name     string
	fallback string
	kind[T]
}

// kind is how a setting's text is read.
type kind[T any] struct {
	typ kmsg.ConfigType
	set func(into *T, text string) error
}

func (s setting[T]) parse(into *T, name, text string) error {
	if err := s.set(into, strings.TrimSpace(text)); err != nil {
		return fmt.Errorf("invalid value %.200q for %s: %w", text, name, err)
	}
	return nil
}

// bind makes a kind. With a nil field the value is checked and has no effect.
func bind[T, V any](typ kmsg.ConfigType, field func(*T) *V, parse func(string) (V, error)) kind[T] {
	return kind[T]{typ, func(into *T, text string) error {
		v, err := parse(text)
		if err == nil && field != nil {
			*field(into) = v
		}
		return err
	}}
}

func parseInt(text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, errors.New("want a whole number")
	case n < least:
		return 0, fmt.Errorf("want at least %d", least)
	case n > most || err != nil:
		return 0, fmt.Errorf("want at most %d", most)
	}
	return n, nil
}

func integer[T any](least int64, field func(*T) *int64) kind[T] {
	return bind(kmsg.ConfigTypeInt, field, func(text string) (int64, error) { return parseInt(text, least, math.MaxInt32) })
}

// partitions reads the size of an internal topic.
func partitions[T any](field func(*T) *int64) kind[T] {
	return bind(kmsg.ConfigTypeInt, field, func(text string) (int64, error) { return parseInt(text, 1, 10_000) })
}

func long[T any](least int64, field func(*T) *int64) kind[T] {
	return bind(kmsg.ConfigTypeLong, field, func(text string) (int64, error) { return parseInt(text, least, math.MaxInt64) })
}

// duration reads a count of units. Anything over a century means never.
func duration[T any](least int64, unit time.Duration, field func(*T) *time.Duration) kind[T] {
	const century = 100 * 365 * 24 * time.Hour
	return bind(kmsg.ConfigTypeLong, field, func(text string) (time.Duration, error) {
		n, err := parseInt(text, least, math.MaxInt64)
		return time.Duration(min(n, int64(century/unit))) * unit, err
	})
}

func millis[T any](least int64, field func(*T) *time.Duration) kind[T] {
	return duration(least, time.Millisecond, field)
}

func ratio[T any](field func(*T) *float64) kind[T] {
	return bind(kmsg.ConfigTypeDouble, field, func(text string) (float64, error) {
		if v, err := strconv.ParseFloat(text, 64); err == nil && v >= 0 && v <= 1 {
			return v, nil
		}
		return 0, errors.New("want a number from 0 to 1")
	})
}

func boolean[T any](field func(*T) *bool) kind[T] {
	return bind(kmsg.ConfigTypeBoolean, field, func(text string) (bool, error) {
		text, err := oneOf(strings.ToLower(text), "true", "false")
		return text == "true", err
	})
}

func text[T any](field func(*T) *string) kind[T] {
	return bind(kmsg.ConfigTypeString, field, func(text string) (string, error) { return text, nil })
}

func choice[T any](field func(*T) *string, choices ...string) kind[T] {
	return bind(kmsg.ConfigTypeString, field, func(text string) (string, error) { return oneOf(text, choices...) })
}

// list reads values between commas: any, or those among the choices given.
func list[T any](field func(*T) *[]string, choices ...string) kind[T] {
	return bind(kmsg.ConfigTypeList, field, func(text string) ([]string, error) {
		items := SplitList(text)
		for _, item := range items {
			if _, err := oneOf(item, choices...); err != nil && len(choices) > 0 {
				return nil, err
			}
		}
		return items, nil
	})
}

func oneOf(text string, choices ...string) (string, error) {
	if !slices.Contains(choices, text) {
		return "", fmt.Errorf("want %s", strings.Join(choices, " or "))
	}
	return text, nil
}

// SplitList returns the items of a list setting.
func SplitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
