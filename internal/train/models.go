// Package train describes the work in a training step: what is computed, and what is sent.
package train

import (
	"slices"

	"ape/internal/lists"
)

// Model is a network, as far as its cost goes.
type Model struct {
	Name       string
	Parameters int64
	// FLOPs is for one sample, forward and backward: three times the forward pass, at two FLOPs a multiply-add.
	FLOPs float64
	// Activations is the number of values that cross the middle of the network for one sample.
	Activations int64
	// Sample is the word for its samples in a rate.
	Sample string
}

// Models take their multiply-adds from the networks' papers, for images of 224 x 224 (Inception: 299 x 299).
// A transformer does one for each parameter and token, on sequences of 128 (BERT) and 1,024 (GPT-2).
var Models = []Model{
	{"resnet50", 25_557_032, 6 * 4.09e9, 1024 * 14 * 14, "img"},
	{"resnet101", 44_549_160, 6 * 7.80e9, 1024 * 14 * 14, "img"},
	{"vgg16", 138_357_544, 6 * 15.47e9, 256 * 28 * 28, "img"},
	{"inception3", 27_161_264, 6 * 5.71e9, 768 * 17 * 17, "img"},
	{"bert-large", 335_141_888, 6 * 335_141_888 * 128, 128 * 1024, "seq"},
	{"gpt2", 124_439_808, 6 * 124_439_808 * 1024, 1024 * 768, "seq"},
}

// Names lists the models.
func Names() []string {
	return lists.Map(Models, func(m Model) string { return m.Name })
}

// Dense is a network that is known only by its size: each sample uses each parameter once.
func Dense(parameters int64) Model {
	const width = 4096
	return Model{"custom", parameters, 6 * float64(parameters), width, "samples"}
}

// GradientBytes is the size of so many float32 gradients, or of half that once compressed.
func GradientBytes(parameters int64, fp16 bool) int64 {
	if fp16 {
		return 2 * parameters
	}
	return 4 * parameters
}

// FusionBytes is the size of Horovod's fusion buffer.
const FusionBytes = 128 << 20

// Buffers is so many allreduces of one size.
type Buffers struct{ Bytes, Count int64 }

// Fuse packs gradients into full buffers and a last one for the rest.
func Fuse(bytes int64) []Buffers {
	all := []Buffers{{FusionBytes, bytes / FusionBytes}, {bytes % FusionBytes, 1}}
	return slices.DeleteFunc(all, func(b Buffers) bool { return b.Bytes == 0 || b.Count == 0 })
}
