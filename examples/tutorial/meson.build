executable('bank', files('bank.c', 'customers.c'), dependencies: dependency('threads'))
