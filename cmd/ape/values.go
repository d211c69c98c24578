package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ape/internal/matmul"
	"ape/internal/units"
	"ape/profile"
)

// choice is a flag with a fixed set of values.
type choice struct {
	value   *string
	allowed []string
}

func addChoice(command *cobra.Command, value *string, name, usage string, allowed ...string) {
	command.Flags().Var(choice{value, allowed}, name, usage)
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.allowed, text) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = text
	return nil
}

// maxMessageBytes keeps a message's count within the C int that MPI takes.
const maxMessageBytes = 1 << 30

// sizeList is a flag such as 8,4KiB,1MiB. Given twice, it holds both lists.
type sizeList struct{ sizes *[]int64 }

func (sizeList) String() string { return "" }
func (sizeList) Type() string   { return "list" }

func (l sizeList) Set(text string) error {
	sizes, err := units.ParseSizes(text)
	if err != nil {
		return err
	}
	if largest := slices.Max(sizes); largest > maxMessageBytes {
		return fmt.Errorf("%s is past the largest message, %s; `ape predict` extrapolates beyond it", units.Bytes(largest), units.Bytes(maxMessageBytes))
	}
	*l.sizes = slices.Compact(slices.Sorted(slices.Values(append(*l.sizes, sizes...))))
	return nil
}

// probeList is a flag such as network,gpu.
type probeList struct{ probes *[]profile.Section }

var allProbes = []profile.Section{profile.SectionNetwork, profile.SectionCollectives, profile.SectionGPU, profile.SectionCompute}

func (probeList) String() string { return "" }
func (probeList) Type() string   { return "list" }

func (l probeList) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		section := profile.Section(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(allProbes, section) {
			return fmt.Errorf("there is no probe %q: choose from %q", name, allProbes)
		}
		*l.probes = append(*l.probes, section)
	}
	return nil
}

// orderList is a flag of matrix orders, such as 10,1000.
type orderList struct{ orders *[]int }

func (orderList) String() string { return "" }
func (orderList) Type() string   { return "list" }

func (l orderList) Set(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		field = strings.TrimSpace(field)
		n, err := strconv.Atoi(field)
		// A leading zero is most likely what follows a thousands separator.
		if err != nil || n < 1 || n > matmul.MaxN || field[0] == '0' {
			return fmt.Errorf("%q is no size: give whole numbers from 1 to %d, with no thousands separator", field, matmul.MaxN)
		}
		*l.orders = slices.Compact(slices.Sorted(slices.Values(append(*l.orders, n))))
	}
	return nil
}

// interfaceList is a flag such as ib0,10.1.0.0/16.
type interfaceList struct{ choices *[]string }

func (interfaceList) String() string { return "" }
func (interfaceList) Type() string   { return "list" }

func (l interfaceList) Set(text string) error {
	for choice := range strings.SplitSeq(text, ",") {
		choice = strings.TrimSpace(choice)
		if _, err := netip.ParsePrefix(choice); choice == "" || err != nil && strings.Contains(choice, "/") {
			return fmt.Errorf("%q is neither a name such as ib0 nor a subnet such as 10.1.0.0/16", choice)
		}
		*l.choices = append(*l.choices, choice)
	}
	return nil
}

// timeLimit is a flag such as 90s, kept in seconds.
type timeLimit struct{ seconds *float64 }

func (timeLimit) String() string { return "" }
func (timeLimit) Type() string   { return "duration" }

func (l timeLimit) Set(text string) error {
	limit, err := time.ParseDuration(text)
	if err != nil || limit < time.Second {
		return errors.New("give a time of at least 1s with its unit, such as 90s, 10m or 1h30m")
	}
	*l.seconds = limit.Seconds()
	return nil
}

// count is a flag for a whole number in decimal, where an int flag would read 010 as octal.
type count struct {
	value *int
	least int
}

const maxCount = 1_000_000

func (c count) String() string { return strconv.Itoa(*c.value) }
func (count) Type() string     { return "N" }

func (c count) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < c.least || n > maxCount {
		return fmt.Errorf("give a whole number from %d to %d", c.least, maxCount)
	}
	*c.value = n
	return nil
}

// parameterCount is a flag such as 25557032 or 7e9.
type parameterCount struct{ value *int64 }

func (parameterCount) String() string { return "" }
func (parameterCount) Type() string   { return "N" }

func (c parameterCount) Set(text string) error {
	n, err := strconv.ParseFloat(text, 64)
	if *c.value = int64(n); err != nil || !(n >= 1 && n <= maxParameters) || float64(*c.value) != n {
		return fmt.Errorf("give a whole number from 1 to %g, such as 25000000 or 7e9", float64(maxParameters))
	}
	return nil
}
