package contract

import (
	"regexp"
	"slices"
	"strings"

	"ape/internal/lazy"
)

var (
	wordPattern = lazy.Regexp(`[\pL\d]+`)
	// unmarkedModule finds the chips whose SXM module the driver names with no form factor, as in "NVIDIA H100 80GB HBM3".
	unmarkedModule = regexp.MustCompile(`^[hb]\d00$`)
)

func wordsOf(name string) []string { return wordPattern().FindAllString(strings.ToLower(name), -1) }

// IsModel reports whether the driver's name of a GPU has every word of the item, in any order and case.
// Words are whole, so A10 is no A100. Spaces within them do not count, so RTX4090 is an RTX 4090.
func (i Item) IsModel(name string) bool {
	wanted, has := wordsOf(i.Required), append(wordsOf(name), "nvidia")
	has = slices.Concat(has, joinedPairs(has), impliedWords(has))
	for pairs := joinedPairs(wanted); len(wanted) > 0; {
		taken := 1
		if len(pairs) > 0 && slices.Contains(has, pairs[0]) {
			taken = 2
		} else if !slices.Contains(has, wanted[0]) {
			return false
		}
		wanted, pairs = wanted[taken:], pairs[min(taken, len(pairs)):]
	}
	return true
}

func joinedPairs(words []string) (pairs []string) {
	for i := 1; i < len(words); i++ {
		pairs = append(pairs, words[i-1]+words[i])
	}
	return pairs
}

// impliedWords are those by which data sheets tell a module from a card.
func impliedWords(words []string) []string {
	switch {
	case slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "sxm") }):
		return []string{"sxm"}
	case slices.Contains(words, "pcie"), slices.Contains(words, "nvl"):
		return nil
	}
	if i := slices.IndexFunc(words, unmarkedModule.MatchString); i >= 0 {
		return []string{"sxm", map[byte]string{'h': "sxm5", 'b': "sxm6"}[words[i][0]]}
	}
	return nil
}
