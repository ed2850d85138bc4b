/** What the stack tells its functions about itself. All undefined on the command line. */
export function stackEnvironment() {
  const { env } = process;
  return {
    stack: env.SEATRIAL_STACK || undefined,
    region: env.AWS_REGION || undefined,
    topicArn: env.SEATRIAL_TOPIC_ARN || undefined,
    /** The role with the stable name, which clusters grant access to. */
    accessRoleArn: env.SEATRIAL_ACCESS_ROLE_ARN || undefined,
  };
}

export type StackEnvironment = ReturnType<typeof stackEnvironment>;
