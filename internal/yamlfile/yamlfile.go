// Package yamlfile reads a user's YAML file of keys and values, and keeps the line of each.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"ape/internal/textfile"
)

// Entries returns a list in which keys and values alternate. Its errors do not name the file.
func Entries(path string, maxBytes int64) ([]*yaml.Node, error) {
	text, err := textfile.Load(path, maxBytes)
	if err != nil {
		return nil, err
	}
	var entries []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return entries, nil
		case err != nil:
			return nil, err
		case document.Content[0].Kind == yaml.MappingNode:
			entries = append(entries, document.Content[0].Content...)
		case document.Content[0].Tag != "!!null":
			return nil, fmt.Errorf("line %d: not a list of keys and values", document.Content[0].Line)
		}
	}
}
