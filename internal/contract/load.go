package contract

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"ape/internal/yamlfile"
	"ape/profile"
)

const (
	maxFileBytes = 1 << 20
	formHint     = "write one `key: value` on each line and indent with spaces; `ape check DIR --write-expect` drafts such a file"
)

// Load reads a contract, and the topology.conf that it names. Every error is a *profile.InputError.
func Load(path string) (*Contract, error) {
	entries, err := yamlfile.Entries(path, maxFileBytes)
	if err != nil {
		return nil, &profile.InputError{File: path, Err: err, Hint: formHint}
	}
	c := &Contract{Path: path}
	if err := c.addEntries("", entries); err != nil {
		return nil, err
	}
	slices.SortFunc(c.Items, func(a, b Item) int { return placeOf(a.Key) - placeOf(b.Key) })
	return c, nil
}

// addEntries takes the keys and values of the file, or of a section such as "gpus.".
func (c *Contract) addEntries(section string, entries []*yaml.Node) error {
	for entry := range slices.Chunk(entries, 2) {
		name, value := section+entry[0].Value, entry[1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		refuse := func(hint string, err error) error {
			return &profile.InputError{File: c.Path, Line: entry[0].Line, Err: err, Hint: hint}
		}
		_, given := c.Item(Key(name))
		switch within := keysIn(name + "."); {
		case len(within) > 0 && value.Kind == yaml.MappingNode:
			if err := c.addEntries(name+".", value.Content); err != nil {
				return err
			}
		case len(within) > 0:
			return refuse(fmt.Sprintf("write it as `%s: {%s: ...}`", name, within[0]), fmt.Errorf("%s takes the keys %s", name, strings.Join(within, ", ")))
		case placeOf(Key(name)) < 0:
			return refuse("the keys here are "+strings.Join(keysIn(section), ", ")+", each with a colon and a space after it", fmt.Errorf("unknown key %.60q", name))
		case given:
			return refuse("keep one", fmt.Errorf("%s is given twice", name))
		default:
			err := c.add(fields[placeOf(Key(name))], value)
			if input, ok := errors.AsType[*profile.InputError](err); ok && input.Line > 0 {
				return err // it is on a line of the topology.conf
			} else if err != nil {
				return refuse("", fmt.Errorf("%s: %w", name, err))
			}
		}
	}
	return nil
}

// keysIn lists what may stand in a section, or with none at the top of the file.
func keysIn(section string) (names []string) {
	for _, f := range fields {
		if rest, within := strings.CutPrefix(string(f.key), section); within {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

func (c *Contract) add(f field, value *yaml.Node) error {
	switch {
	case value.Tag == "!!null":
		return errors.New("it has no value; give one, or leave the key out")
	case value.Kind != yaml.ScalarNode:
		return errors.New("it takes one plain value")
	}
	item, err := f.parse(value.Value)
	if path := item.Required; err == nil && f.key == Topology {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(c.Path), path)
		}
		c.Wiring, err = loadWiring(path)
	}
	c.Items = append(c.Items, item)
	return err
}
