package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"ape/internal/train"
	"ape/internal/units"
	"ape/model"
)

type predictFlags struct {
	json, pageable bool
	matmul, on     string
	allreduce      string
	flows          string
	hosts          hostFlags
	workload       workloadFlags
	slots, sharded bool
	overlap        float64
}

func predictCommand() *cobra.Command {
	var flags predictFlags
	command := &cobra.Command{
		Use:   "predict DIR {FROM TO SIZE | --flows FILE | --allreduce SIZE | --matmul N --on ENDPOINT | --train MODEL --step-time T}",
		Short: "Predict transfers, an allreduce, a matrix product, or how training scales",
		Long:  "Predict one transfer, many at once, an allreduce, a matrix product, or how training scales.\nDIR is a run's folder, or its model.json alone.",
		Example: "  ape predict out n01 n02 1MiB\n" +
			"  ape predict out n01/gpu0 n01 64MiB --pageable\n" +
			"  ape predict model.json --flows flows.txt\n" +
			"  ape predict out --allreduce 4MiB --hosts 'n03,n[05-08]'\n" +
			"  ape predict out --allreduce 1GiB --hosts 'n[01-04]:8'\n" +
			"  ape predict out --matmul 2000 --on n01/gpu0\n" +
			"  ape predict out --train resnet50 --step-time 110ms\n" +
			"  ape predict out --train llama3-8b --step-time 1.2s --hosts 'n[01-04]:8' --sharded --overlap 90%",
		Args: flags.checkArgs,
		RunE: func(command *cobra.Command, args []string) error {
			m, err := model.Load(args[0])
			switch given := command.Flags().Changed; {
			case err != nil:
				return err
			case given("flows"):
				return flags.predictFlows(command, m)
			case given("matmul"):
				return flags.predictMatmul(command, m)
			case given("allreduce"):
				return flags.predictAllreduce(command, m)
			case given("step-time"):
				return flags.predictTraining(command, m)
			}
			return flags.predictTransfer(command, m, args[1], args[2], args[3])
		},
	}
	command.Flags().BoolVar(&flags.json, "json", false, "print the prediction as JSON, in seconds")
	command.Flags().BoolVar(&flags.pageable, "pageable", false, "copy to or from a GPU with pageable memory, not pinned")
	command.Flags().StringVar(&flags.flows, "flows", "", "predict transfers that start together, from a `FILE` with FROM TO SIZE on each line, or with - from stdin")
	command.Flags().StringVar(&flags.matmul, "matmul", "", "predict one float32 product of two `N` x N matrices")
	command.Flags().StringVar(&flags.on, "on", "", "the `ENDPOINT` of the product: a host for its CPU, or a GPU such as n01/gpu0")
	command.Flags().StringVar(&flags.allreduce, "allreduce", "", "predict an allreduce of `SIZE`: by MPI with one rank on each host, or with slots by NCCL")
	flags.hosts.add(command)
	command.Flag("hosts").Usage = "the job's hosts in the order of their ranks, as a `LIST`; n01:8 is a rank on each of 8 GPUs (default: all)"
	command.Flags().BoolVar(&flags.slots, "slots", false, "one rank for each slot, also in a host file or where each host has one; with no hosts, for each healthy host's GPUs")
	addChoice(command, &flags.workload.Model, "train", "predict this model's training rate by host count", train.Names()...)
	flags.workload.add(command)
	command.Flags().BoolVar(&flags.sharded, "sharded", false, "shard the model over the ranks, as FSDP and ZeRO-3 do: allgather and reduce-scatter, layer by layer")
	command.Flags().Var(parsed(&flags.overlap, "SHARE", parseOverlap), "overlap", "hide this share of the traffic that can run beside the compute; 100% is the best case")
	command.MarkFlagsMutuallyExclusive("flows", "matmul", "allreduce", "train", "parameters", "pageable")
	command.MarkFlagsMutuallyExclusive("hosts", "file")
	return command
}

func (f *predictFlags) checkArgs(command *cobra.Command, args []string) error {
	given := func(names ...string) bool { return slices.ContainsFunc(names, command.Flags().Changed) }
	switch {
	case given("matmul") != given("on"):
		return errors.New("--matmul and --on go together")
	case given("train", "parameters") != given("step-time"):
		return errors.New("--train, or --parameters, and --step-time go together")
	case given("hosts", "file", "slots") && !given("allreduce", "step-time"):
		return errors.New("--hosts, -f and --slots are for --allreduce and --train")
	case given("sharded", "overlap") && !given("step-time"):
		return errors.New("--sharded and --overlap are for --train")
	case given("batch-size", "fp16-allreduce") && !given("step-time"):
		return errors.New("--batch-size and --fp16-allreduce are for --train")
	case given("flows") && onCommandLine(command, "exclude"):
		return errors.New("--exclude is not for --flows")
	case given("flows") && f.flows == "":
		return errors.New("--flows was given an empty name")
	case !given("flows", "matmul", "allreduce", "step-time"):
		return cobra.ExactArgs(4)(command, args)
	case f.pageable:
		return errors.New("--pageable is for a single transfer only")
	case len(args) != 1:
		return errors.New("with --flows, --matmul, --allreduce or --train, give the run's folder and no FROM, TO or SIZE")
	}
	return nil
}

func (f *predictFlags) predictTransfer(command *cobra.Command, m *model.Model, from, to, size string) error {
	bytes, err := units.ParseSize(size)
	if err != nil {
		return usageError{err}
	}
	predict := m.Predict
	if f.pageable {
		predict = m.PredictPageable
	}
	p, err := predict(from, to, bytes)
	rateOf := func(p model.Prediction) string { return units.Rate(float64(bytes) / p.Seconds) }
	direct, noDirect := m.PredictDirect(from, to, bytes)
	directLine := func() string { return "direct, by NCCL: " + describePrediction(direct, rateOf(direct)) }
	if err != nil && noDirect == nil {
		say(command.ErrOrStderr(), directLine())
	}
	if err != nil {
		return predictionError(err)
	}
	for _, link := range m.Route(from, to, f.pageable) {
		if link.Warning != "" && p.Staged {
			say(command.ErrOrStderr(), link.From+" to "+link.To+": "+link.Warning)
		} else if link.Warning != "" {
			say(command.ErrOrStderr(), link.Warning)
		}
	}
	switch {
	case noDirect != nil:
		return f.print(command, p, rateOf(p))
	case f.json:
		return json.NewEncoder(command.OutOrStdout()).Encode(struct {
			model.Prediction
			Direct model.Prediction `json:"direct"`
		}{p, direct})
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "%s\n%s\n", describePrediction(p, rateOf(p)), directLine())
	return err
}

func (f *predictFlags) predictMatmul(command *cobra.Command, m *model.Model) error {
	n, err := strconv.Atoi(f.matmul) // an int flag would read 0100 as octal
	if err != nil || n < 1 {
		return usageError{fmt.Errorf("--matmul %.40q is not the order of a matrix\nhint: give a whole number from 1, such as 1000", f.matmul)}
	}
	p, err := m.PredictMatmul(f.on, n)
	if err != nil {
		return predictionError(err)
	}
	for _, g := range m.GPUs {
		if g.Endpoint() == f.on && g.Status == model.StatusFailed {
			say(command.ErrOrStderr(), f.on+" failed during the run: "+g.Error)
		}
	}
	order := float64(n)
	gigaflops := 2 * order * order * order / p.Seconds / 1e9
	return f.print(command, p, fmt.Sprintf("%.1f GFLOP/s", gigaflops))
}

func predictionError(err error) error {
	misuses := []error{model.ErrUnknownEndpoint, model.ErrRepeatedHost, model.ErrTooFewHosts, model.ErrTooFewGPUs}
	if slices.ContainsFunc(misuses, func(misuse error) bool { return errors.Is(err, misuse) }) {
		return usageError{err}
	}
	return err
}

func (f *predictFlags) print(command *cobra.Command, p model.Prediction, rate string) error {
	if f.json {
		return json.NewEncoder(command.OutOrStdout()).Encode(p)
	}
	_, err := fmt.Fprintln(command.OutOrStdout(), describePrediction(p, rate))
	return err
}

func describePrediction(p model.Prediction, rate string) string {
	basis := string(p.Basis)
	if p.Staged {
		basis += ", staged through the hosts"
	}
	return fmt.Sprintf("%s (%s to %s), %s, %s", units.Seconds(p.Seconds), units.Seconds(p.Low), units.Seconds(p.High), rate, basis)
}
