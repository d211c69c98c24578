package model_test

import (
	"fmt"
	"log"

	"ape/model"
)

func Example() {
	m, err := model.Load("testdata/run") // a run's folder; this one is a made-up 50 GB/s link
	if err != nil {
		log.Fatal(err)
	}
	for _, bytes := range []int64{8, 1 << 20, 1 << 30} {
		p, err := m.Predict("n01", "n02", bytes)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d bytes: %.0f us, %s\n", bytes, p.Seconds*1e6, p.Basis)
	}
	// Output:
	// 8 bytes: 1 us, measured
	// 1048576 bytes: 25 us, measured
	// 1073741824 bytes: 21479 us, extrapolated
}
