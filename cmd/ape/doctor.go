package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ape/internal/run"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

func doctorCommand() *cobra.Command {
	var source hostFlags
	var request run.Request
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor [HOSTS...]",
		Short: "Try SSH, MPI, the CPU and each GPU on the hosts, and say what to fix",
		Long: "Try SSH, MPI, the CPU and each GPU on the hosts, and say what to fix. A host without MPI or a GPU is not broken.\n\n" +
			"Exit status: 0 all works; 1 no host answered, or MPI starts nowhere; 3 some part is broken.",
		RunE: func(command *cobra.Command, args []string) error {
			if err := source.fill(command, args, &request); err != nil {
				return err
			}
			ctx, stop := interruptible(command.Context())
			defer stop()
			screen := newScreen(command.ErrOrStderr())
			screen.follow(ctx, &request)
			diagnosis, err := run.Diagnose(ctx, request)
			screen.close()
			if diagnosis == nil || ctx.Err() != nil {
				return err
			}
			if err == nil && len(diagnosis.Problems) > 0 {
				err = exitStatus(exitPartial)
			}
			if asJSON {
				return errors.Join(json.NewEncoder(command.OutOrStdout()).Encode(diagnosis), err)
			}
			return errors.Join(printDiagnosis(command.OutOrStdout(), diagnosis, err == nil), err)
		},
	}
	source.addWithLaunch(command, &request)
	addTransport(command, &request)
	command.Flags().BoolVar(&asJSON, "json", false, "print the diagnosis as JSON")
	return command
}

func printDiagnosis(stdout io.Writer, diagnosis *run.Diagnosis, healthy bool) error {
	var lines, silent []string
	untried := 0
	row := func(name string, state run.State, details ...string) {
		details = slices.DeleteFunc(details, func(detail string) bool { return detail == "" })
		first, _, _ := strings.Cut(strings.Join(details, ", "), "\n")
		lines = append(lines, strings.TrimRight(fmt.Sprintf("  %-8s %-8s %s", name, state, first), " "))
	}
	for _, host := range diagnosis.Hosts {
		lines = append(lines, host.Name)
		if host.SSH.State != run.Untried {
			row("SSH", host.SSH.State)
		}
		if host.Inventory == nil {
			continue
		}
		row("network", host.Network.State)
		row("MPI", host.MPI.State, host.MPI.Detail)
		row("CPU", host.CPU.State, host.Inventory.CPU.Model, fmt.Sprintf("%d cores", host.Inventory.CPU.Cores), host.CPU.Detail)
		if len(host.GPUs) == 0 {
			row("GPUs", host.Driver.State, host.Driver.Detail)
		}
		for _, device := range host.GPUs {
			row(device.Device(), device.State, append(describeGPU(device.GPU), describeHealth(device.Health)...)...)
			if device.State == run.Untried {
				untried++
			}
			if device.Health != nil && device.Health.Hung {
				silent = append(silent, host.Name)
			}
		}
	}
	if untried > 0 {
		lines = append(lines, "", fmt.Sprintf("GPUs not tried: %d. --busy-gpus tries those that other jobs are using.", untried))
	}
	switch {
	case len(diagnosis.Problems) > 0:
		lines = append(lines, "", "To fix:")
	case len(silent) > 0:
		lines = append(lines, "", fmt.Sprintf("NVML hung on %s. See whether `nvidia-smi -q` answers there.", words.SomeOf(slices.Compact(silent))))
	case healthy:
		lines = append(lines, "", "Nothing is broken.")
	}
	for _, problem := range diagnosis.Problems {
		lines = append(lines, "  "+problem.Message)
	}
	return printLines(stdout, lines)
}

func describeGPU(device profile.GPU) []string {
	pcie := func(link profile.PCIeLink) string {
		if link.Width == 0 {
			return "unknown"
		}
		return fmt.Sprintf("gen %d x%d", link.Generation, link.Width)
	}
	node := "unknown"
	if device.NUMANode != nil {
		node = strconv.Itoa(*device.NUMANode)
	}
	link := fmt.Sprintf("PCIe %s (at best %s)", pcie(device.Link), pcie(device.BestLink))
	if device.C2C {
		link = "NVLink-C2C"
	}
	details := []string{
		device.Name, device.UUID, units.Bytes(device.MemoryBytes), "bus " + device.BusID, link, "NUMA node " + node, "driver " + device.Driver,
	}
	if device.Busy != "" {
		details = append(details, "in use: "+device.Busy)
	}
	return details
}

func describeHealth(health *model.GPUHealth) (details []string) {
	switch {
	case health == nil:
		return nil
	case health.Unread != "":
		return []string{"health unknown: " + health.Unread}
	case health.Idle.Celsius > 0:
		details = append(details, fmt.Sprintf("%d °C", health.Idle.Celsius))
	}
	if health.NVLinks != nil && *health.NVLinks > 0 {
		details = append(details, words.Counted(*health.NVLinks, "NVLink"))
	}
	return append(details, health.Faults...)
}
