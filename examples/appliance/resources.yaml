# The disks outlast patches. They are not protected, so `pods delete` takes them too.
kind: disk
name: data
count: "{{ backend_count }}"
size: "{{ data_size }}"
protected: false
