package diagnose

import (
	"fmt"
	"math"

	"ape/internal/units"
	"ape/internal/words"
	"ape/profile"
)

// pcieBitsPerSecond is the most that a link carries each way. From the third generation on, each doubles the one before.
func pcieBitsPerSecond(link profile.PCIeLink) float64 {
	perLane := 2e9 * float64(link.Generation)
	if link.Generation >= 3 {
		perLane = math.Ldexp(8e9*128/130, link.Generation-3)
	}
	return perLane * float64(link.Width)
}

// cardCensus is the hosts that have each PCIe link and each firmware, for the port of each name.
type cardCensus struct {
	// links are counted by their bits per second, and linkOf has a link of each such rate.
	links    censuses[float64]
	linkOf   map[float64]profile.PCIeLink
	firmware censuses[string]
}

func (e *evidence) countCards() cardCensus {
	c := cardCensus{censuses[float64]{}, map[float64]profile.PCIeLink{}, censuses[string]{}}
	for h := range e.described() {
		for _, p := range e.ports[h] {
			if rate := pcieBitsPerSecond(p.card.Link); rate > 0 {
				c.links.count(e.topicOf(h, p), rate, h)
				c.linkOf[rate] = p.card.Link
			}
			if p.card.Firmware != "" {
				c.firmware.count(e.topicOf(h, p), p.card.Firmware, h)
			}
		}
	}
	return c
}

// narrowCard describes a port's PCIe link if that is below those of similar ports, or cannot carry the line rate.
func (e *evidence) narrowCard(h int, p port) (f Finding, narrow bool) {
	own := pcieBitsPerSecond(p.card.Link)
	if own == 0 {
		return f, false
	}
	f, claim, step := e.aboutPort(h, p.device), "{part} has a PCIe link of "+pcieName(p.card.Link), reseatStep
	if c := e.cards.links[e.topicOf(h, p)]; len(c) > 0 && own < c.usual() {
		claim += fmt.Sprintf(", against %s on %s", pcieName(e.cards.linkOf[c.usual()]), words.Counted(len(c[c.usual()]), "similar host"))
		return f.saying(Noted, claim, step), true
	}
	claim += ", which carries " + units.BitRate(own) + " at most"
	if own < pcieBitsPerSecond(p.card.BestLink) {
		claim, step = claim+", and its card can do "+pcieName(p.card.BestLink), "see in the board's manual which slot has more, or "+step
	} else {
		step = "expect no more of this card"
	}
	return f.saying(Noted, claim, step), own < float64(p.bitsPerSecond)
}

// oddFirmware describes a port's firmware if that is not the usual one of similar ports.
func (e *evidence) oddFirmware(h int, p port) (f Finding, odd bool) {
	c := e.cards.firmware[e.topicOf(h, p)]
	if p.card.Firmware == "" || len(c) == 0 || p.card.Firmware == c.usual() {
		return f, false
	}
	f = e.aboutPort(h, p.device)
	f.detail = fmt.Sprintf("%s, against %s on %s", OneLine(p.card.Firmware), OneLine(c.usual()), words.Counted(len(c[c.usual()]), "similar host"))
	return f.saying(Noted, "{part} has the firmware {detail}", "give its card the same firmware as the others"), true
}
