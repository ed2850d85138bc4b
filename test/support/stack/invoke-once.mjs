// A cold start: loads the handler that the environment names, gives it one event, and sends back what it answers.
const [file, name] = process.env._HANDLER.split('.');
const { [name]: handler } = await import(`${process.env.LAMBDA_TASK_ROOT}/${file}.mjs`);
const { event, context } = JSON.parse(process.argv[2]);
const answer = await handler(event, { ...context, getRemainingTimeInMillis: () => 900_000 }).then(
  (payload) => ({ failed: false, payload }),
  (error) => ({ failed: true, payload: { errorType: error.name, errorMessage: error.message } }),
);
process.send(answer, () => process.stdout.write('', () => process.exit()));
