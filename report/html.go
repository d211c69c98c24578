package report

import (
	"html/template"
	"io"

	"ape/model"
	"ape/profile"
)

func writeHTML(w io.Writer, run *profile.Run, m *model.Model) error {
	return template.Must(template.New("").Parse("<!doctype html><title>ape</title><h1>{{.Sentence}}</h1>")).Execute(w, verdictOf(run, m))
}
