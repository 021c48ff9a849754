val: images/val
names: [bicycle, dog, person]
