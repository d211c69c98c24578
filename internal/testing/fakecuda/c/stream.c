// Streams and events. The model of time runs in step with the host's monotonic clock.
// Effects on memory are kept apart from it, and are applied only by a wait.
#include <math.h>
#include <sys/param.h>
#include <time.h>

#include "driver.h"

// A sleep may overrun by this many seconds, so the end of a wait spins.
#define SPIN 300e-6
// Another thread may change what a waiter waits for, so it looks again after this many seconds.
#define LONGEST_SLEEP 0.01

struct item {
	struct work work;
	CUevent event;
	struct item *next;
};

// Items are numbered from 1, and stay listed until they have both ended and landed.
struct CUstream_st {
	CUcontext context;
	struct item *first, *last, *running, *unlanded;
	long queued, ended, landed, freed;
	double rate; // of the running item, given what it shares
	pthread_mutex_t landing;
	CUstream next;
};

struct CUevent_st {
	CUcontext context;
	CUstream stream;
	long number;
	double time;
	bool timed;
};

static CUstream streams;
static double model_time;

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

bool fake_past_onset(const struct spec *spec) {
	// Its callers may hold fake_lock.
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static double first_use[MAX_DEVICES];
	pthread_mutex_lock(&lock);
	double first = first_use[spec - specs] = first_use[spec - specs] ?: now();
	pthread_mutex_unlock(&lock);
	return now() - first >= spec->onset;
}

static bool same_switch(const struct spec *a, const struct spec *b) {
	return a && b && a->pcie_switch && a->pcie_switch == b->pcie_switch;
}

static double fair_rate(const struct work *work) {
	int on_link = 1, on_switch = 1;
	for (CUstream s = streams; s; s = s->next) {
		const struct work *other = s->running ? &s->running->work : work;
		if (other == work || other->latency > 0) continue;
		on_link += (work->into && work->into == other->into) || (work->out_of && work->out_of == other->out_of);
		on_switch += same_switch(work->into, other->into) || same_switch(work->out_of, other->out_of);
	}
	bool switched = same_switch(work->into, work->into) || same_switch(work->out_of, work->out_of);
	return fmin(work->rate / on_link, switched && fake_host.switch_rate > 0 ? fake_host.switch_rate / (double)on_switch : INFINITY);
}

static double phase_left(CUstream s) {
	const struct work *work = &s->running->work;
	return work->latency > 0 ? work->latency : work->amount > 0 ? work->amount / s->rate : 0;
}

static double until_next_change(void) {
	double soonest = INFINITY;
	for (CUstream s = streams; s; s = s->next) {
		if (!s->running) continue;
		s->rate = fair_rate(&s->running->work);
		soonest = fmin(soonest, phase_left(s));
	}
	return soonest;
}

static void progress(CUstream s, double step) {
	struct item *item = s->running;
	bool phase_ends = step >= phase_left(s);
	if (item->work.latency > 0) item->work.latency -= step;
	else item->work.amount = phase_ends ? 0 : item->work.amount - step * s->rate;
	if (item->work.latency > 0 || item->work.amount > 0) return;
	s->ended++;
	s->running = item->next;
	if (item->event) item->event->time = model_time;
}

// advance brings the model up to now, and gives the time until it next changes.
static double advance(void) {
	for (double target = now();;) {
		double change = until_next_change(), step = fmin(change, fmax(target - model_time, 0));
		model_time += step;
		for (CUstream s = streams; s; s = s->next)
			if (s->running) progress(s, step);
		if (step < change) return change - step;
	}
}

static CUstream new_stream(void) {
	CUstream s = malloc(sizeof *s);
	*s = (struct CUstream_st){.context = fake_current, .landing = PTHREAD_MUTEX_INITIALIZER, .next = streams};
	return streams = s;
}

// resolve replaces the null stream, and refuses what is no stream.
static CUresult resolve(CUstream *stream) {
	IN_CONTEXT;
	LOCKED;
	if (!*stream) *stream = fake_current->default_stream ?: (fake_current->default_stream = new_stream());
	for (CUstream s = streams; s; s = s->next)
		if (s == *stream && s->context) return CUDA_SUCCESS;
	return CUDA_ERROR_INVALID_HANDLE;
}

static long append(CUstream s, struct work work, CUevent event) {
	struct item *item = malloc(sizeof *item);
	*item = (struct item){work, event};
	LOCKED;
	advance();
	*(s->first ? &s->last->next : &s->first) = item;
	s->last = item;
	s->running = s->running ?: item;
	s->unlanded = s->unlanded ?: item;
	return ++s->queued;
}

static bool take_unlanded(CUstream s, long number, struct work *work) {
	LOCKED;
	if (s->landed >= number) return false;
	*work = s->unlanded->work;
	s->unlanded = s->unlanded->next;
	s->landed++;
	return true;
}

static void land(CUstream s, long number) {
	pthread_mutex_lock(&s->landing);
	struct effect previous = {0};
	for (struct work work; take_unlanded(s, number, &work); free(work.owned)) {
		if (!work.effect.apply || !memcmp(&work.effect, &previous, sizeof previous)) continue;
		work.effect.apply(&work.effect);
		previous = work.effect;
	}
	pthread_mutex_unlock(&s->landing);
}

// has_ended also gives the time for which the answer cannot change.
static bool has_ended(CUstream s, long number, double *quiet) {
	LOCKED;
	*quiet = advance();
	for (; s->freed < MIN(s->ended, s->landed); s->freed++) {
		struct item *item = s->first;
		s->first = item->next;
		free(item);
	}
	return s->ended >= number;
}

// The bytes are moved first, so that moving them takes none of the caller's time.
static CUresult await(CUstream s, long number) {
	land(s, number);
	for (double quiet; !has_ended(s, number, &quiet);)
		if (quiet > SPIN) nanosleep(&(struct timespec){.tv_nsec = fmin(quiet - SPIN, LONGEST_SLEEP) * 1e9}, NULL);
	return CUDA_SUCCESS;
}

CUresult fake_enqueue(CUstream s, struct work work) {
	TRY(resolve(&s));
	append(s, work, NULL);
	return CUDA_SUCCESS;
}

CUresult fake_enqueue_and_wait(CUstream s, struct work work) {
	TRY(resolve(&s));
	return await(s, append(s, work, NULL));
}

void fake_drain(CUcontext context) {
	for (CUstream s = streams; s; s = s->next)
		if (s->context == context) await(s, s->queued);
}

CUresult cuCtxSynchronize(void) {
	IN_CONTEXT;
	fake_drain(fake_current);
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
	IN_CONTEXT;
	REQUIRE(flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
	LOCKED;
	*stream = new_stream();
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream s) {
	TRY(resolve(&s));
	return await(s, s->queued);
}

// Streams and events are never freed, so that a use after the end is an error and no crash.
CUresult cuStreamDestroy(CUstream s) {
	REQUIRE(s, INVALID_HANDLE);
	TRY(cuStreamSynchronize(s));
	s->context = NULL;
	return CUDA_SUCCESS;
}

#define LIVE(event) IN_CONTEXT; REQUIRE(event && event->context, INVALID_HANDLE)

CUresult cuEventCreate(CUevent *event, unsigned flags) {
	IN_CONTEXT;
	*event = malloc(sizeof **event);
	**event = (struct CUevent_st){.context = fake_current, .timed = !(flags & CU_EVENT_DISABLE_TIMING)};
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
	LIVE(event);
	event->context = NULL;
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream s) {
	LIVE(event);
	TRY(resolve(&s));
	REQUIRE(event->context == s->context, INVALID_HANDLE);
	event->stream = s;
	event->number = append(s, (struct work){0}, event);
	return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
	LIVE(event);
	return event->stream ? await(event->stream, event->number) : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
	LIVE(start);
	LIVE(end);
	REQUIRE(start->stream && end->stream && start->timed && end->timed && start->context == end->context, INVALID_HANDLE);
	double quiet;
	REQUIRE(has_ended(start->stream, start->number, &quiet) && has_ended(end->stream, end->number, &quiet), NOT_READY);
	*milliseconds = (end->time - start->time) * 1e3;
	return CUDA_SUCCESS;
}
