#include "select/timing.h"

#include "state/trace.h"

double fl_client_samples(struct fl_tables *tables, uint32_t client)
{
	return *FL_ROW(double, tables, FL_SAMPLES, client);
}

double fl_client_expected_duration(struct fl_tables *tables, const struct fl_settings *settings,
				   uint32_t client)
{
	return fl_expected_duration(fl_timing_of(settings), fl_client_flags(tables, client),
				    *FL_ROW(double, tables, FL_TIMES, client),
				    *FL_ROW(double, tables, FL_BANDWIDTHS, client));
}

struct fl_workload fl_client_workload(struct fl_tables *tables, const struct fl_settings *settings,
				      uint32_t client, double seconds)
{
	const struct fl_timing timing = fl_timing_of(settings);
	struct fl_workload load = { 0, *FL_ROW(double, tables, FL_TIMES, client),
				    settings->local_steps };

	if (fl_client_flags(tables, client) & FL_CLIENT_MODELLED) {
		load.transfer = timing.kilobits /
				fl_if_nan(*FL_ROW(double, tables, FL_BANDWIDTHS, client), 1);
		load.compute = timing.seconds_per_compute * fl_if_nan(load.compute, 1);
	}
	/* The small excess keeps a step that fits exactly from being lost to rounding. */
	if (seconds && fl_workload_duration(load, 1) > seconds)
		load.steps = fmax(
			floor((seconds - load.transfer) / load.compute * load.steps * (1 + 1e-12)),
			1);
	return load;
}

double fl_client_full_duration(struct fl_tables *tables, const struct fl_settings *settings,
			       uint32_t client)
{
	const struct fl_history *history = fl_history_of(tables, client);

	return fl_if_nan(fl_client_expected_duration(tables, settings, client),
			 history->last.duration / (history->work ? history->work : 1));
}

double fl_client_duration(struct fl_tables *tables, const struct fl_settings *settings,
			  uint32_t client)
{
	return fl_if_nan(fl_history_of(tables, client)->last.duration,
			 fl_client_expected_duration(tables, settings, client));
}

double fl_client_reward(struct fl_tables *tables, const struct fl_settings *settings,
			uint32_t client)
{
	return fl_if_nan(
		fl_history_of(tables, client)->last.reward,
		fl_samples_trained(fl_timing_of(settings), fl_client_samples(tables, client)));
}

bool fl_client_is_online(struct fl_tables *tables, uint32_t client, double time)
{
	const uint8_t flags = fl_client_flags(tables, client);

	return !(flags & (FL_CLIENT_REMOVED | FL_CLIENT_OFFLINE)) &&
	       (!(flags & FL_CLIENT_TRACED) ||
		fl_trace_covers(tables, *FL_ROW(uint32_t, tables, FL_TRACE_ROWS, client), time));
}
