// Package textfile reads text that a user has saved: UTF-8, or UTF-16 with a byte order mark, with any line ends.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// These are wrapped by the errors for a file that can be read, but not used.
var (
	ErrTooLarge = errors.New("the file is larger than the limit")
	ErrNotText  = errors.New("not plain text: a binary file such as a workbook or an archive, or UTF-16 without a byte order mark")
)

// Decode yields UTF-8.
func Decode(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// Load is Read for a file. Its errors do not name the file.
func Load(path string, maxBytes int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	switch info, err := file.Stat(); {
	case err == nil && info.IsDir():
		return "", errors.New("is a directory")
	case err == nil && info.Size() > maxBytes:
		return "", tooLarge(maxBytes)
	}
	return Read(file, maxBytes)
}

// Read returns all of the text, with "\n" at the end of each line.
func Read(r io.Reader, maxBytes int64) (string, error) {
	var text strings.Builder
	limited := &io.LimitedReader{R: r, N: maxBytes + 1}
	switch _, err := io.Copy(&text, Decode(limited)); {
	case err != nil:
		return "", err
	case limited.N == 0:
		return "", tooLarge(maxBytes)
	case strings.Contains(text.String(), "\x00"):
		return "", ErrNotText
	}
	return strings.ReplaceAll(strings.ReplaceAll(text.String(), "\r\n", "\n"), "\r", "\n"), nil
}

func tooLarge(maxBytes int64) error { return fmt.Errorf("%w of %d MiB", ErrTooLarge, maxBytes>>20) }
