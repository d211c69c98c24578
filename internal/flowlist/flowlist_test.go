package flowlist

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"ape/model"
	"ape/profile"
)

func TestFormsThatMeanTheSame(t *testing.T) {
	want := []model.Transfer{{From: "a", To: "b", Bytes: 1 << 20}, {From: "b/eth1", To: "c/eth1", Bytes: 1500}}
	for _, text := range []string{
		"a b 1MiB\nb/eth1 c/eth1 1500",
		"\ufeff# the shuffle, from a, to c\r\n\r\n  a   b  1 MiB # large, so first\r\nb/eth1\t\tc/eth1\t1.5 kB\r\n",
		"from,to,size\na, b, 1MiB\n,,\n\"b/eth1\",\"c/eth1\",\"1500\"\n",
		"Flows of Monday;;;\n;;;\nBytes;Note;Receiver;Sender\n1048576;\"big; first\";b;a\n1500;;c/eth1;b/eth1\n",
		"\tFROM\tTO\tSIZE\t\n\ta\tb\t1MiB\t\n\tb/eth1\tc/eth1\t1500\t\n",
		"# to from size\nb a 1MiB\nsrc dst bytes\nb/eth1 c/eth1 1500\n",
		"a b\t1MiB\nb/eth1,c/eth1,1.5E+03,\n",
	} {
		if list, err := Load("-", strings.NewReader(text)); err != nil || !slices.Equal(list.Transfers, want) {
			t.Errorf("%q gives %+v, %v", text, list, err)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "input: the file has no flows",
		"from to size\n":                     "input: the file has no flows",
		"a b\na b 8\n":                       ":1: the line has 2 values",
		"a b 8\n\na,b,1,024\n":               ":3: the line has 4 values",
		"a b 1,048,576\n":                    ":1: size \"1,048,576\" has a comma",
		"a;b;1,5MB\n":                        ":1: size \"1,5MB\" has a comma",
		"a;b;1.000\n":                        ":1: size \"1.000\" has a point",
		"a b 4K\n":                           ":1: size \"4K\" is ambiguous",
		"a b -1\n":                           ":1: size \"-1\" is negative",
		"a,b,1.0555E+02\n":                   ":1: size",
		"from,to,size (MB)\na,b,8\n":         ":1: size \"size (MB)\"",
		"from,to,size\na,,8\n":               ":2: the sender, the receiver or the size is empty",
		"from,to,size,note\na,b,1,024,\n":    ":2: the line has 5 values",
		"PK\x03\x04\x00":                     "not plain text",
		strings.Repeat("a b 8\n", 100_001):   ":100001: more than the limit of 100,000 flows",
		strings.Repeat("some text\n", 1_000): ":1: the line has 2 values",
	} {
		_, err := Load("-", strings.NewReader(text))
		if _, isInput := errors.AsType[*profile.InputError](err); !isInput || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}
