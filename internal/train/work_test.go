package train

import (
	"math"
	"slices"
	"testing"

	"ape/profile"
)

func TestWorkHasTheModelsBytesAndFLOPs(t *testing.T) {
	for name, parameters := range map[string]int64{
		"resnet50": 25_557_032, "resnet101": 44_549_160, "vgg16": 138_357_544, "inception3": 27_161_264, "bert-large": 335_141_888, "gpt2": 124_439_808,
	} {
		settings := profile.Training{Model: name, BatchSize: 32, ModelParallel: 1}
		for _, onGPU := range []bool{false, true} {
			w := WorkOf(settings, onGPU)
			flops := Sixths * float64(w.Products) * 2 * math.Pow(float64(w.N), 3)
			if w.GradientBytes != 4*parameters || w.ActivationBytes != 0 || math.Abs(flops/(32*ModelOf(profile.Training{Model: name}).FLOPs)-1) > 0.025 {
				t.Errorf("%s: %+v does %g FLOPs", name, w, flops)
			}
		}
		settings.FP16Allreduce, settings.ModelParallel = true, 2
		if w := WorkOf(settings, false); w.GradientBytes != parameters || w.ActivationBytes == 0 {
			t.Errorf("half of %s in 16 bits: %+v", name, w)
		}
	}
}

func TestFuse(t *testing.T) {
	for bytes, want := range map[int64][]Buffers{
		4: {{4, 1}}, FusionBytes: {{FusionBytes, 1}}, 3*FusionBytes + 8: {{FusionBytes, 3}, {8, 1}},
	} {
		if got := Fuse(bytes); !slices.Equal(got, want) {
			t.Errorf("Fuse(%d) = %v, want %v", bytes, got, want)
		}
	}
}

// The totals are those that the published checkpoints have.
func TestLlamasHaveThePublishedParameters(t *testing.T) {
	for name, want := range map[string]int64{
		"llama2-7b": 6_738_415_616, "llama3-8b": 8_030_261_248, "llama3-70b": 70_553_706_496, "llama3-405b": 405_853_388_800,
	} {
		settings := profile.Training{Model: name, BatchSize: 1, ModelParallel: 1, StepTime: 1}
		model, parts := ModelOf(settings), int64(0)
		for _, part := range Shard(model.Parameters, model.Layers, model.LayerParameters) {
			parts += part.Count * part.Bytes
		}
		if model.Parameters != want || parts != want || !model.IsLarge() || WorkOf(settings, true).BufferBytes() > FusionBytes {
			t.Errorf("%+v in parts of %d in all, want %d", model, parts, want)
		}
	}
}
