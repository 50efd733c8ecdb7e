export const MODULE_OPTIONS = Symbol('ZookeeperLockModule options');

/** Provided only by the testing module: a service to use in place of the real one. */
export const TESTING_SERVICE = Symbol('ZookeeperLockTestingModule service');
