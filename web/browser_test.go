package web

import (
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"ape/internal/testing/fabric"
	"ape/internal/testing/testbrowser"
	"ape/profile"
)

func TestPageInBrowser(t *testing.T) {
	const markup = `</script><img src=x onerror="window.hacked=1"><section id="network">`
	data, latest := t.TempDir(), simulated(1)
	must(t, profile.Save(filepath.Join(data, `"><img src=x>`), latest))
	latest = simulated(1, fabric.SlowHost{Host: 2, In: 0.5})
	latest.Add(profile.Failure{Host: markup, Cause: profile.CauseLogin, Error: markup})
	must(t, profile.Save(filepath.Join(data, "new"), latest))
	s := start(t, Config{Data: data})
	ctx := testbrowser.Start(t)
	wantSilent := testbrowser.WatchConsole(ctx, t)
	await := func(expression string) string {
		t.Helper()
		text, err := chromedp.Run(ctx, chromedp.Poll[string](expression))
		must(t, err)
		return text
	}

	must(t, chromedp.Do(ctx, chromedp.Navigate(s.url+"/#host=n0003")))
	contains(t, await(`byId("changes").innerText`), "n0003's inbound bandwidth", markup)
	contains(t, await(`window.echarts?.getInstanceByDom(byId("history-chart"))?.getOption().series[1].data.map((point) => Math.round(point[1] / 1e9 / 12.25)).join()`), "2,1")
	contains(t, await(`byId("link-title").textContent`), "→ n0003")
	must(t, chromedp.Do(ctx, chromedp.Click("#predict button")))
	contains(t, await(`byId("prediction").textContent`), "44.", " µs (", "measured")
	if testbrowser.Evaluate[bool](ctx, t, `"hacked" in window || document.images.length > 0`) {
		t.Error("a run's text became markup")
	}
	wantSilent()

	testbrowser.Evaluate[bool](ctx, t, `byId("prediction").textContent = ""; byId("predict").to.value = "<i>x"; byId("predict").requestSubmit(); true`)
	contains(t, await(`byId("prediction").textContent`), `"<i>x"`)
}
