package compat

import (
	"bytes"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

// printedTypes are the inner types that `ape doctor --json` and `ape diff --json` print.
var printedTypes = map[string]string{"ape/internal/run": "Diagnosis", "ape/internal/diff": "Difference"}

func isPublic(p *types.Package) bool {
	return strings.HasPrefix(p.Path(), "ape/") && !strings.Contains(p.Path(), "/internal/")
}

func TestGoAPIAndTheKeysOfItsTypes(t *testing.T) {
	// Every package that can be imported is one that the command imports.
	config := &packages.Config{
		Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps, Dir: sourceDir(),
		Env: append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0"),
	}
	command, err := packages.Load(config, "./cmd/ape")
	check(t, err)
	var paths []string
	for p := range packages.Postorder(command) {
		if p.Name != "main" && isPublic(types.NewPackage(p.PkgPath, p.Name)) || printedTypes[p.PkgPath] != "" {
			paths = append(paths, p.PkgPath)
		}
	}
	config.Mode = packages.NeedName | packages.NeedTypes
	loaded, err := packages.Load(config, paths...)
	check(t, err)
	if packages.PrintErrors(loaded) > 0 {
		t.Fatal("the packages do not compile")
	}

	now, keys := &apidiff.Module{Path: "ape"}, facts{}
	for _, p := range loaded {
		if isPublic(p.Types) {
			now.Packages = append(now.Packages, p.Types)
		}
		for _, name := range p.Types.Scope().Names() {
			if declared, ok := p.Types.Scope().Lookup(name).(*types.TypeName); ok && (isPublic(p.Types) && declared.Exported() || printedTypes[p.PkgPath] == name) {
				keys.addKeys(p.Name+"."+name+" ", declared.Type())
			}
		}
	}
	for _, change := range apidiff.ModuleChanges(releasedAPI(t, now), now).Changes {
		if !change.Compatible {
			t.Errorf("a program that was written for the release would break: %s", change.Message)
		}
	}
	wantKept(t, "keys.txt", keys)
}

// releasedAPI reads the release's packages from Go's export data, in the form that `apidiff -w` also writes.
func releasedAPI(t *testing.T, now *apidiff.Module) *apidiff.Module {
	const dir, suffix = "testdata/api", ".export"
	if *release != "" {
		check(t, os.RemoveAll(dir))
		check(t, os.Mkdir(dir, 0o755))
		for _, p := range now.Packages {
			var data bytes.Buffer
			check(t, gcexportdata.Write(&data, token.NewFileSet(), p))
			check(t, os.WriteFile(filepath.Join(dir, strings.TrimPrefix(p.Path(), "ape/")+suffix), data.Bytes(), 0o644))
		}
	}
	files, err := os.ReadDir(dir)
	check(t, err)
	released, imports := &apidiff.Module{Path: "ape"}, map[string]*types.Package{}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		check(t, err)
		p, err := gcexportdata.Read(bytes.NewReader(data), token.NewFileSet(), imports, "ape/"+strings.TrimSuffix(file.Name(), suffix))
		check(t, err)
		released.Packages = append(released.Packages, p)
	}
	return released
}

// addKeys adds the JSON keys of a struct, among them those that no sample run brings out.
// It stops at a field of an exported type, whose keys are listed under that type's own name.
func (f facts) addKeys(path string, of types.Type) {
	fields, ok := of.Underlying().(*types.Struct)
	for i := 0; ok && i < fields.NumFields(); i++ {
		field := fields.Field(i)
		key, options, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
		element := elementOf(field.Type())
		if key == "" && field.Embedded() {
			f.addKeys(path, element)
		}
		if key == "" || key == "-" {
			continue
		}
		fact := []string{path + "." + key, "from", field.Name()}
		if slices.ContainsFunc(strings.Split(options, ","), func(o string) bool { return strings.HasPrefix(o, "omit") }) {
			fact = append(fact, "if set")
		}
		f.add(fact...)
		if named, isNamed := element.(*types.Named); !isNamed || !named.Obj().Exported() || !isPublic(named.Obj().Pkg()) {
			f.addKeys(path+"."+key, element)
		}
	}
}

// elementOf looks through pointers, slices, arrays and maps.
func elementOf(t types.Type) types.Type {
	if container, ok := types.Unalias(t).(interface{ Elem() types.Type }); ok {
		return elementOf(container.Elem())
	}
	return types.Unalias(t)
}
