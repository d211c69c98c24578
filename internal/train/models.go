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
	// Tokens is the length of a sequence, or zero if the samples are no text.
	Tokens int
	// Layers is the number of its equal blocks, which have LayerParameters each. It is zero if they differ.
	Layers, LayerParameters int64
}

// Models take their multiply-adds from the networks' papers, for images of 224 x 224 (Inception: 299 x 299).
// A transformer does one for each parameter and token, on sequences of 128 (BERT) and 1,024 (GPT-2).
var Models = []Model{
	{"resnet50", 25_557_032, 6 * 4.09e9, 1024 * 14 * 14, "img", 0, 0, 0},
	{"resnet101", 44_549_160, 6 * 7.80e9, 1024 * 14 * 14, "img", 0, 0, 0},
	{"vgg16", 138_357_544, 6 * 15.47e9, 256 * 28 * 28, "img", 0, 0, 0},
	{"inception3", 27_161_264, 6 * 5.71e9, 768 * 17 * 17, "img", 0, 0, 0},
	{"bert-large", 335_141_888, 6 * 335_141_888 * 128, 128 * 1024, "seq", 128, 24, 12_596_224},
	{"gpt2", 124_439_808, 6 * 124_439_808 * 1024, 1024 * 768, "seq", 1024, 12, 7_087_872},
}

// large are the models that are trained in 16 bits, a few sequences at a time. Their shapes are those that Meta published.
var large = []Model{
	llama("llama2-7b", llamaShape{layers: 32, width: 4096, keyWidth: 4096, feedForward: 11008, vocabulary: 32000, tokens: 4096}),
	llama("llama3-8b", llamaShape{layers: 32, width: 4096, keyWidth: 1024, feedForward: 14336, vocabulary: 128256, tokens: 8192}),
	llama("llama3-70b", llamaShape{layers: 80, width: 8192, keyWidth: 1024, feedForward: 28672, vocabulary: 128256, tokens: 8192}),
	llama("llama3-405b", llamaShape{layers: 126, width: 16384, keyWidth: 1024, feedForward: 53248, vocabulary: 128256, tokens: 8192}),
}

var named = slices.Concat(Models, large)

// llamaShape has in keyWidth the width of all key heads together.
type llamaShape struct{ layers, width, keyWidth, feedForward, vocabulary, tokens int64 }

// llama counts, in a layer, four matrices of attention, three of the feed-forward part and two norms. Around
// the layers are the embedding, a norm and the output.
func llama(name string, s llamaShape) Model {
	layer := s.width * (2*s.width + 2*s.keyWidth + 3*s.feedForward + 2)
	parameters := s.layers*layer + s.width*(2*s.vocabulary+1)
	return Model{name, parameters, 6 * float64(parameters*s.tokens), s.tokens * s.width, "seq", int(s.tokens), s.layers, layer}
}

// IsLarge reports whether a batch of the model is one sequence unless given, and too much work to do as float32 matmuls.
func (m Model) IsLarge() bool { return slices.Contains(large, m) }

// Names lists the models.
func Names() []string {
	return lists.Map(named, func(m Model) string { return m.Name })
}

// Dense is a network that is known only by its size: each sample uses each parameter once.
func Dense(parameters int64) Model {
	const width = 4096
	return Model{Name: "custom", Parameters: parameters, FLOPs: 6 * float64(parameters), Activations: width, Sample: "samples"}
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

// Buffers is so many collectives of one size.
type Buffers struct{ Bytes, Count int64 }

// Fuse packs gradients into full buffers and a last one for the rest.
func Fuse(bytes int64) []Buffers {
	return withoutEmpty(Buffers{FusionBytes, bytes / FusionBytes}, Buffers{bytes % FusionBytes, 1})
}

// Shard cuts a model into the parts that are gathered one by one: all that is outside its layers, and then each layer.
// A model with no equal layers is cut into fusion buffers.
func Shard(bytes, layers, layerBytes int64) []Buffers {
	if layers == 0 {
		return Fuse(bytes)
	}
	return withoutEmpty(Buffers{bytes - layers*layerBytes, 1}, Buffers{layerBytes, layers})
}

func withoutEmpty(all ...Buffers) []Buffers {
	return slices.DeleteFunc(all, func(b Buffers) bool { return b.Bytes == 0 || b.Count == 0 })
}
