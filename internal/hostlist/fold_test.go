package hostlist

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ape/internal/lists"
	"ape/internal/testing/property"
	"ape/profile"
)

func TestFold(t *testing.T) {
	for names, want := range map[string]string{
		"":                                    "",
		"n01":                                 "n01",
		"n04 n02 n01 n07 n03":                 "n[01-04,07]",
		"n9 n10 n11 n011":                     "n[9-11,011]",
		"login r1n1 r1n2 r2n1":                "login,r1n[1-2],r2n1",
		"n1-ib.dc2.example n2-ib.dc2.example": "n[1-2]-ib.dc2.example",
		"192.0.2.1 192.0.2.2":                 "192.0.2.[1-2]",
	} {
		if got := Fold(strings.Fields(names)); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
}

func TestFoldedNamesReadBack(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`(n|r[12]n)[019]{0,3}(-ib|\.dc1)?`), 1, 30, rapid.ID).Draw(t, "names")
		hosts, err := Load(Sources{Args: []string{Fold(names)}})
		read := lists.Map(hosts, func(h profile.Host) string { return h.Name })
		if err != nil || !slices.Equal(slices.Sorted(slices.Values(read)), slices.Sorted(slices.Values(names))) {
			t.Fatalf("%s reads as %v, %v", Fold(names), read, err)
		}
	})
}
