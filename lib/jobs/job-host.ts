export type { JobServices as JobHost } from './job-services';
