package hostlist

import (
	"cmp"
	"strconv"
	"strings"

	"ape/internal/lazy"
)

const (
	// MaxSlots is the most that one host may have.
	MaxSlots = 65_536
	// maxBareSlots bounds a count that has no "slots=" before it. A larger one is more likely a port.
	maxBareSlots = 1024
	maxPort      = 65_535
)

var userPattern = lazy.Regexp(`^\w[\w.@-]{0,254}$`)

// settings is what a list says about a host besides its name. Zero means not said.
type settings struct {
	slots, slotLimit, port int
	user                   string
}

func parseSettings(words []string) (settings, error) {
	var s settings
	for _, word := range words {
		if err := s.apply(word); err != nil {
			return settings{}, err
		}
	}
	return s, nil
}

func (s *settings) apply(word string) error {
	key, value, hasKey := strings.Cut(strings.TrimRight(word, ","), "=")
	if !hasKey {
		return s.setBareSlots(key)
	}
	switch strings.ToLower(key) {
	case "slots", "np", "cpu", "count":
		return setNumber(&s.slots, "slots", value, MaxSlots)
	case "max_slots", "max-slots":
		return setNumber(&s.slotLimit, "max_slots", value, MaxSlots)
	case "port":
		return setNumber(&s.port, "port", value, maxPort)
	case "user", "username":
		return s.setUser(value)
	case "ifhn", "binding", "gpus":
		return nil // these steer other launchers
	}
	return badInput("use slots=, user= or port=, with a space before each", "unknown setting %.80q", word)
}

func (s *settings) setBareSlots(value string) error {
	if n, err := strconv.Atoi(value); err == nil && n > maxBareSlots {
		return portOrSlots(n)
	}
	return setNumber(&s.slots, "slots", value, maxBareSlots)
}

func portOrSlots(n int) error {
	return badInput("write port="+strconv.Itoa(n)+" or slots="+strconv.Itoa(n)+" after the name and a space",
		"%d looks like an SSH port, but a number after a host counts its slots", n)
}

func (s *settings) setUser(user string) error {
	switch {
	case !userPattern().MatchString(user):
		return badInput("use letters, digits and . _ - @, or set User in ~/.ssh/config", "%.80q is not a user name", user)
	case cmp.Or(s.user, user) != user:
		return badInput("keep one of them", "two users are given: %s and %s", s.user, user)
	}
	s.user = user
	return nil
}

func setNumber(field *int, name, value string, limit int) error {
	n, err := strconv.Atoi(value)
	switch {
	case err != nil || n < 1 || n > limit:
		return badInput("write "+name+"=N, where N is from 1 to "+strconv.Itoa(limit), "%.80q is not a valid number for %s", value, name)
	case cmp.Or(*field, n) != n:
		return badInput("keep one of them", "%s is given twice: %d and %d", name, *field, n)
	}
	*field = n
	return nil
}
