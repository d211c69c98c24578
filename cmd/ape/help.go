package main

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ape/internal/terminal"
)

// wrapHelp fits each command's description and flags to a terminal.
func wrapHelp(root *cobra.Command) {
	help, usage := root.HelpFunc(), root.UsageTemplate()
	root.SetHelpFunc(func(command *cobra.Command, args []string) {
		if output := terminal.Of(command.OutOrStdout()); output.IsTerminal {
			paragraphs := strings.Split(command.Long, "\n\n")
			for i, paragraph := range paragraphs {
				if !strings.Contains(paragraph, "  ") { // one with a gap is laid out by hand
					paragraphs[i] = output.Hang("", paragraph)
				}
			}
			command.Long = strings.Join(paragraphs, "\n\n")
			root.SetUsageTemplate(strings.ReplaceAll(usage, ".FlagUsages ", ".FlagUsagesWrapped "+strconv.Itoa(output.Width)+" "))
		}
		help(command, args)
	})
}
