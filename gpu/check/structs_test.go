package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/fakecuda"
)

// mirrorComment begins the comment of a Go type that is passed as a C struct.
var mirrorComment = regexp.MustCompile(`^\w+ is ((?:nvml|nccl|CU)\w+)[.,:]`)

// opaqueStructs gives the Go type of each C struct that is only bytes, so that its size is all there is to check.
var opaqueStructs = map[string]string{"ncclUniqueId": "ncclID"}

// The compiler is told the size of each struct in the bindings, and the offset and size of each field, as Go lays them out.
func TestStructsMatchTheHeaders(t *testing.T) {
	var headers []byte
	source := "#include <stddef.h>\n"
	for _, name := range []string{"cuda.h", "nvml.h", "nccl.h"} {
		path := fakecuda.ToolkitFile(t, "include/"+name)
		text, err := os.ReadFile(path)
		must(t, err)
		headers, source = append(headers, text...), source+fmt.Sprintf("#include %q\n", path)
	}
	sizes, mirrors := types.SizesFor("gc", runtime.GOARCH), mirroredStructs(t)
	if len(mirrors) == 0 {
		t.Fatal("found no structs")
	}
	for cType, layout := range mirrors {
		source += fmt.Sprintf("_Static_assert(sizeof(%s) == %d, \"the size of %[1]s\");\n", cType, sizes.Sizeof(layout))
		if opaqueStructs[cType] != "" {
			continue
		}
		fields := slices.Collect(layout.Fields())
		for i, offset := range sizes.Offsetsof(fields) {
			source += fmt.Sprintf("_Static_assert(offsetof(%s, %s) == %d && sizeof(((%[1]s *)0)->%[2]s) == %[4]d, \"%[1]s.%[2]s\");\n",
				cType, memberOf(t, headers, cType, fields[i].Name()), offset, sizes.Sizeof(fields[i].Type()))
		}
	}
	compile(t, source)
}

// memberOf gives a field's name in C's spelling, which may differ in case.
func memberOf(t *testing.T, headers []byte, cType, field string) string {
	end := regexp.MustCompile(`\}\s*` + cType + `;`).FindIndex(headers)
	if end == nil {
		t.Fatalf("no header defines %s", cType)
	}
	body := string(headers[:end[0]])
	member := regexp.MustCompile(`(?i)\b(` + field + `)\s*[;[]`).FindStringSubmatch(body[strings.LastIndex(body, "typedef"):])
	if member == nil {
		t.Fatalf("%s has no member %s", cType, field)
	}
	return member[1]
}

// mirroredStructs has the bindings' structs by their C types. It fails on a struct whose address is passed and that names no C type.
func mirroredStructs(t *testing.T) map[string]*types.Struct {
	paths, err := filepath.Glob(filepath.Join(bindingsDir, "*.go"))
	must(t, err)
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
		must(t, err)
		files = append(files, file)
	}
	// The structs hold only basic types, so the errors about imports that are not loaded do not matter.
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	checked, _ := (&types.Config{Error: func(error) {}, Importer: onlyUnsafe{}}).Check("cuda", positions, files, info)
	mirrors, named := map[string]*types.Struct{}, map[types.Type]bool{}
	add := func(cType, name string) {
		goType := checked.Scope().Lookup(name).Type()
		if layout, ok := goType.Underlying().(*types.Struct); ok {
			mirrors[cType], named[goType] = layout, true
		}
	}
	for cType, name := range opaqueStructs {
		add(cType, name)
	}
	var passed []ast.Expr
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if declaration, ok := node.(*ast.GenDecl); ok && declaration.Tok == token.TYPE && mirrorComment.MatchString(declaration.Doc.Text()) {
				add(mirrorComment.FindStringSubmatch(declaration.Doc.Text())[1], declaration.Specs[0].(*ast.TypeSpec).Name.Name)
			} else if call, ok := node.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "unsafe.Pointer" {
				passed = append(passed, call.Args[0])
			}
		}
	}
	for _, argument := range passed {
		if pointer, ok := info.TypeOf(argument).(*types.Pointer); ok && !named[pointer.Elem()] {
			if _, isStruct := pointer.Elem().Underlying().(*types.Struct); isStruct {
				t.Errorf("%s: begin the comment of %s with \"NAME is C_TYPE.\"", positions.Position(argument.Pos()), pointer.Elem())
			}
		}
	}
	return mirrors
}

type onlyUnsafe struct{}

func (onlyUnsafe) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	return nil, os.ErrNotExist
}
