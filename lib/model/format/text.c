/* Text: rows of numbers, as np.savetxt writes them. The values pass through a scratch file in
 * both directions, so neither a file nor a line has to fit in memory. */
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "model/element.h"
#include "model/format.h"

#define BOM "\xef\xbb\xbf"
#define WORD_MAX 400 /* %f of the largest double fits. */
#define PRINT_BATCH 4096

struct parser {
	struct fl_model *model;
	enum fl_dtype dtype;
	struct fl_buffer values; /* Not yet in the scratch file. */
	char word[WORD_MAX + 1];
	size_t word_size;
	bool is_in_comment, follows_return;
	uint64_t line, rows, columns;
	uint64_t numbers, commas; /* In this line. */
};

static size_t bom_size(const struct fl_scan *scan)
{
	return fl_text_starts((const char *)scan->head, BOM) ? strlen(BOM) : 0;
}

static bool recognise(const struct fl_scan *scan)
{
	const char *text = (const char *)scan->head + bom_size(scan);

	for (size_t i = 0; i < scan->head_size; i++)
		if (scan->head[i] < ' ' && scan->head[i] != '\t' && scan->head[i] != '\n' &&
		    scan->head[i] != '\r')
			return false;
	/* Raw bytes can be printable too, so with --dtype only whole lines of numbers are text. */
	if (scan->options->has_dtype && *text != '#')
		return !text[strspn(text, "0123456789+-.eEinfINFa, \t\r\n")] &&
		       strpbrk(text, "0123456789") &&
		       (strchr(text, '\n') || scan->head_size < scan->file->size);
	text += strspn(text, " \t\r\n");
	return strchr("#0123456789+-.", *text) || strncasecmp(text, "nan", 3) == 0 ||
	       strncasecmp(text, "inf", 3) == 0;
}

static enum fl_code end_word(struct parser *parser, struct fl_error *err)
{
	char element[sizeof(uint64_t)];

	if (parser->word_size == 0)
		return FL_OK;
	parser->word[parser->word_size] = '\0';
	parser->word_size = 0;
	if (!fl_parse_element(parser->word, parser->dtype, element))
		return fl_fail(err, FL_EDATA, "\"%.40s\" is not a number%s%s", parser->word,
			       parser->dtype == FL_F64 ? "" : " of type ",
			       parser->dtype == FL_F64 ? "" : fl_dtype_name(parser->dtype));
	fl_buffer_add(&parser->values, element, fl_dtype_size(parser->dtype));
	parser->numbers++;
	return FL_OK;
}

/* "1,5 2,5" may be two numbers with decimal commas, so commas must separate all numbers or none. */
static enum fl_code check_commas(const struct parser *parser, struct fl_error *err)
{
	if (parser->numbers == parser->commas + 1)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s",
		       parser->numbers <= parser->commas ?
			       "a cell is empty" :
			       "both commas and spaces part its numbers");
}

static enum fl_code end_line(struct parser *parser, struct fl_error *err)
{
	if (parser->commas > 0)
		FL_TRY(check_commas(parser, err));
	if (parser->numbers > 0 && parser->rows++ == 0)
		parser->columns = parser->numbers;
	if (parser->numbers > 0 && parser->numbers != parser->columns)
		return fl_fail(err, FL_EDATA, "the row's length is %ju, but the first row's is %ju",
			       (uintmax_t)parser->numbers, (uintmax_t)parser->columns);
	parser->numbers = parser->commas = 0;
	parser->is_in_comment = false;
	parser->line++;
	return FL_OK;
}

static enum fl_code parse_byte(struct parser *parser, char byte, struct fl_error *err)
{
	const bool completes_crlf = byte == '\n' && parser->follows_return;

	parser->follows_return = byte == '\r';
	if (byte == '\r')
		byte = '\n';
	if (completes_crlf || (parser->is_in_comment && byte != '\n'))
		return FL_OK;
	if (byte != '\n' && byte != ' ' && byte != '\t' && byte != ',' && byte != '#') {
		if (byte == '\0')
			return fl_fail(err, FL_EDATA, "not numbers in UTF-8 text");
		if (parser->word_size == WORD_MAX)
			return fl_fail(err, FL_EDATA, "a number is over %d bytes long", WORD_MAX);
		parser->word[parser->word_size++] = byte;
		return FL_OK;
	}
	FL_TRY(end_word(parser, err));
	parser->is_in_comment = byte == '#';
	if (byte == ',' || (byte == '\t' && parser->numbers > 0 && parser->commas == 0))
		parser->model->separator = byte;
	if (byte == ',') {
		FL_TRY(check_commas(parser, err));
		parser->commas++;
	}
	return byte == '\n' ? end_line(parser, err) : FL_OK;
}

static enum fl_code flush(struct fl_file *file, struct fl_buffer *bytes, struct fl_error *err)
{
	FL_TRY(fl_file_append(file, bytes->data, bytes->size, err));
	fl_buffer_resize(bytes, 0);
	return FL_OK;
}

static enum fl_code parse_file(struct parser *parser, const struct fl_file *file, uint64_t at,
			       struct fl_error *err)
{
	char block[16384 + 1];

	do {
		size_t size = FL_MIN(file->size - at, sizeof(block) - 1);

		FL_TRY(fl_file_read(file, at, size, block, err));
		at += size;
		if (at == file->size)
			block[size++] = '\n';
		for (size_t i = 0; i < size; i++)
			if (parse_byte(parser, block[i], err) != FL_OK)
				return fl_fail_at(err, "%s:%ju", file->name,
						  (uintmax_t)parser->line);
		FL_TRY(flush(&parser->model->scratch, &parser->values, err));
	} while (at < file->size);
	if (parser->rows == 0)
		return fl_fail(err, FL_EDATA, "%s: it holds no numbers", file->name);
	return FL_OK;
}

static enum fl_code scan_file(struct fl_scan *scan, struct fl_error *err)
{
	const enum fl_dtype dtype = scan->options->has_dtype ? scan->options->dtype : FL_F64;
	struct parser parser = { .model = scan->model, .dtype = dtype, .line = 1 };

	FL_TRY(fl_scan_need_scratch(scan, err));

	const enum fl_code code = parse_file(&parser, scan->file, bom_size(scan), err);
	const uint64_t shape[] = { parser.rows, parser.columns }, count = shape[0] * shape[1];
	const bool is_matrix = parser.rows > 1 && parser.columns > 1;

	fl_buffer_free(&parser.values);
	if (code != FL_OK)
		return code;
	scan->model->is_one_row = parser.rows == 1;
	return fl_scan_add(scan, FL_UNNAMED, dtype, is_matrix ? 2 : 1, is_matrix ? shape : &count,
			   (struct fl_found_tensor){ .is_in_scratch = true }, err);
}

static enum fl_code begin(struct fl_model_output *output, struct fl_error *err)
{
	output->places[0].file = FL_SCRATCH;
	FL_TRY(fl_file_create(&output->scratch, "scratch file", err));
	return fl_output_lay_out(&output->scratch, NULL, output->layout->bytes, err);
}

static struct fl_rows rows_for(const struct fl_model_output *output)
{
	const struct fl_model *like = output->like;
	const char *extension = NULL;
	struct fl_rows rows = fl_tensor_rows(output->layout->tensors, ' ');

	fl_format_of_path(output->name, &extension);
	if (fl_text_is(extension, ".csv"))
		rows.separator = ',';
	else if (fl_text_is(extension, ".tsv"))
		rows.separator = '\t';
	else if (!extension && like && like->separator)
		rows.separator = like->separator;
	if (output->has_like_names && like && like->is_one_row)
		rows.length = output->layout->elements;
	return rows;
}

static enum fl_code finish(struct fl_model_output *output, struct fl_error *err)
{
	const struct fl_tensor *tensor = output->layout->tensors;
	const size_t width = fl_dtype_size(tensor->dtype);
	const struct fl_rows rows = rows_for(output);
	struct fl_buffer text = { 0 };
	uint64_t elements[PRINT_BATCH];
	enum fl_code code = FL_OK;

	for (uint64_t first = 0; code == FL_OK && first < tensor->count; first += PRINT_BATCH) {
		const size_t count = FL_MIN(tensor->count - first, PRINT_BATCH);

		code = fl_file_read(&output->scratch, first * width, count * width, elements, err);
		if (code == FL_OK) {
			fl_rows_add(&text, rows, tensor->dtype, first, count, elements);
			code = flush(output->files, &text, err);
		}
	}
	fl_buffer_free(&text);
	return code;
}

const struct fl_format fl_text_format = {
	.name = "text",
	.extensions = { ".txt", ".csv", ".tsv" },
	.has_one_tensor = true,
	.is_text = true,
	.recognise = recognise,
	.scan = scan_file,
	.begin = begin,
	.finish = finish,
};
