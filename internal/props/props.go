// Package props reads Java .properties files, the form in which Kafka's users
// keep their settings.
package props

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes is far above any real file, and stops a wrong path early.
const maxFileBytes = 1 << 20

// Load returns the settings in the file at path.
//
// The file is UTF-8, or UTF-16 with a byte order mark; its comments may be in
// any encoding that extends ASCII. As in Kafka, values lose the white space
// around them, the last of a repeated key wins, and ${...} is plain text.
func Load(path string) (map[string]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB, too large for a properties file", path, maxFileBytes>>20)
	}
	settings, err := parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return settings, nil
}

func parse(text string) (map[string]string, error) {
	// The library would end a continued line between the CR and the LF.
	text = strings.ReplaceAll(text, "\r\n", "\n")
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, err
	}
	raw := parsed.Map()
	settings := make(map[string]string, len(raw))
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		// Bytes that are not UTF-8 arrive as U+FFFD. The value stays out of
		// the message, as it may be a password.
		if strings.ContainsAny(key+raw[key], "\x00\ufffd") {
			return nil, fmt.Errorf("setting %.60q is not UTF-8 text; save the file as UTF-8", key)
		}
		// Text pasted from a web page brings no-break spaces.
		if name := strings.TrimSpace(key); name != "" {
			settings[name] = strings.TrimSpace(raw[key])
		}
	}
	return settings, nil
}
