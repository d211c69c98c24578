package run

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"ape/profile"
)

// ThisMachine is the host list of a run that names no hosts. Under slurmd it goes by Slurm's name, which is the one to drain.
func ThisMachine() ([]profile.Host, error) {
	name, err := os.Hostname()
	return []profile.Host{{Name: cmp.Or(os.Getenv("SLURMD_NODENAME"), name), Slots: 1}}, err
}

// isThisMachine goes by names alone. An address may lead to a container or a guest, whose devices are others.
func isThisMachine(host profile.Host) bool {
	full, _ := os.Hostname()
	short, _, _ := strings.Cut(full, ".")
	return host.User == "" && host.Port == 0 && slices.ContainsFunc([]string{os.Getenv("SLURMD_NODENAME"), full, short, "localhost"},
		func(name string) bool { return strings.EqualFold(name, host.Name) })
}

// slurmDaemon names the daemon whose prolog or epilog runs ape, if any. The job's variables are set there, but no step can start.
func slurmDaemon() string {
	// A job has the variable too, if a TaskProlog ran before it or an epilog submitted it.
	if os.Getenv("SLURM_TASK_PID") != "" {
		return ""
	}
	if _, runner, _ := strings.Cut(os.Getenv("SLURM_SCRIPT_CONTEXT"), "_"); runner == "slurmd" || runner == "slurmctld" {
		return runner
	}
	return ""
}

// onNodeForSlurmd is true in a Prolog, an Epilog or a HealthCheckProgram. The last gets the node's name and no job.
func onNodeForSlurmd() bool {
	return slurmDaemon() == "slurmd" || os.Getenv("SLURMD_NODENAME") != "" && os.Getenv("SLURM_JOB_ID") == ""
}

// IgnoresJob reports whether a launcher takes this machine, and not the job's hosts, when none are named.
// Every node of a job runs its own prolog.
func IgnoresJob(launcher string) bool {
	return launcher == LauncherLocal || cmp.Or(launcher, LauncherAuto) == LauncherAuto && slurmDaemon() == "slurmd"
}

// IsLocal reports whether the agent starts as a child of ape. It refuses --launcher local with other hosts.
func (r Request) IsLocal() (bool, error) {
	alone := len(r.Hosts) == 0 || len(r.Hosts) == 1 && isThisMachine(r.Hosts[0])
	if r.Launcher != LauncherLocal {
		return r.Launcher == LauncherAuto && alone && onNodeForSlurmd(), nil
	}
	if alone {
		return true, nil
	}
	here, _ := ThisMachine()
	other := r.Hosts[len(r.Hosts)-1]
	if i := slices.IndexFunc(r.Hosts, func(h profile.Host) bool { return !isThisMachine(h) }); i >= 0 {
		other = r.Hosts[i]
	}
	return false, &profile.InputError{
		Err:  fmt.Errorf("--launcher local measures %s alone and logs in nowhere, but the hosts include %s", here[0].Name, other.Name),
		Hint: "name no hosts, or leave out --launcher local",
	}
}
